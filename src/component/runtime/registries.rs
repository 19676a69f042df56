//! The images that a manifest makes the runtime pull, and the registries that they come from.

use serde_json::Value;

use crate::engine::resource::Host;
use crate::fetch::registry::Image;
use crate::secret::Url;
use crate::spec::{Spec, yaml};

/// The labels by which a pod chooses its nodes' operating system.
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

/// The mirrors of an image's registry.
pub fn mirrors<'a>(spec: &'a Spec, image: &Image) -> &'a [Url] {
    let registry = if image.is_on_docker_hub() { "docker.io" } else { &image.registry };
    let mirrors = &spec.runtime.registry_mirrors;
    mirrors.get(registry).or(mirrors.get(&image.registry)).map_or(&[], Vec::as_slice)
}

/// The mirrors of an image's registry, and then the registry itself.
pub fn for_image(spec: &Spec, image: &str) -> Vec<Host> {
    let Ok(image) = image.parse::<Image>() else { return Vec::new() };
    let hosts = mirrors(spec, &image).iter().map(Url::host).chain([image.registry.as_str()]);
    hosts.map(|host| Host::new(host, "images that are not on the node")).collect()
}

/// The images that the kubelet may pull for a static pod.
pub fn pulled_images(manifest: &str) -> Vec<String> {
    yaml::documents(manifest).unwrap_or_default().iter().flat_map(|pod| pulled_for(&pod["spec"])).collect()
}

/// The images that the kubelet may pull for a pod with this spec.
fn pulled_for(pod: &Value) -> Vec<String> {
    let mut images = Vec::new();
    for container in ["initContainers", "containers"].iter().filter_map(|list| pod[list].as_array()).flatten() {
        if container["imagePullPolicy"] != "Never"
            && let Some(image) = container["image"].as_str()
        {
            images.push(image.to_owned());
        }
    }
    images
}

/// The images that Linux nodes pull for the pods and workloads in a manifest.
pub fn linux_images(manifest: &str) -> Vec<String> {
    let Ok(mut unvisited) = yaml::documents(manifest) else { return images_in(manifest) };
    let mut images = Vec::new();
    while let Some(value) = unvisited.pop() {
        if OS_LABELS.iter().any(|label| value["nodeSelector"][label] == "windows") {
            continue;
        }
        images.extend(pulled_for(&value));
        match value {
            Value::Array(items) => unvisited.extend(items),
            Value::Object(fields) => unvisited.extend(fields.into_values()),
            _ => {}
        }
    }
    images
}

/// The images that a manifest names. It is searched as text, for one with placeholders need not be YAML.
pub fn images_in(manifest: &str) -> Vec<String> {
    let images = manifest.split("image: ").skip(1).filter_map(|rest| rest.split([' ', ',', '}', '\n']).next());
    images.map(|image| image.trim_matches(['"', '\'']).to_owned()).collect()
}

/// The hosts of every image that a manifest names.
pub fn for_manifest(spec: &Spec, manifest: &str) -> Vec<Host> {
    images_in(manifest).iter().flat_map(|image| for_image(spec, image)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_images_of_linux_pods_count_wherever_their_spec_lies() {
        let manifest = "# image: in.test/comment
kind: List
items:
- spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{image: a.test/init}], containers: [{image: a.test/job}]}}}}}
---
spec: {template: {spec: {nodeSelector: {kubernetes.io/os: windows}, containers: [{image: a.test/windows}]}}}
---
data: {settings: 'image: in.test/text'}";
        assert_eq!(linux_images(manifest), ["a.test/init", "a.test/job"]);
        assert_eq!(linux_images("args: [<args>\nimage: a.test/not-yaml\n"), ["a.test/not-yaml"]);
    }
}
