//! What can be told of one of the kubelet's checkpoints from its content.

use serde_json::{Map, Value};

use crate::spec::Version;

/// The checkpoint of the CPU manager.
pub const CPU: &str = "cpu_manager_state";
/// The checkpoint of the memory manager.
pub const MEMORY: &str = "memory_manager_state";
const DYNAMIC_RESOURCES: &str = "dra_manager_state";
const POD_RESOURCES: [&str; 2] = ["allocated_pods_state", "actuated_pods_state"];

/// Why the kubelet of this version would refuse the checkpoint of this file name, if that can be told.
pub fn damage(name: &str, content: &[u8], version: Option<&Version>) -> Option<&'static str> {
    if content.is_empty() {
        return Some("is empty");
    }
    let Ok(Value::Object(fields)) = serde_json::from_slice(content) else {
        return Some("is truncated or corrupt: it is not a complete JSON object");
    };
    let stored = fields.get("checksum").or(fields.get("Checksum")).and_then(Value::as_u64);
    let sums = right_checksums(name, &fields, version?)?;
    (!sums.into_iter().any(|sum| Some(u64::from(sum)) == stored)).then_some("does not match its checksum")
}

/// The policy that wrote the checkpoint of the CPU or the memory manager.
pub fn policy(content: &[u8]) -> Option<String> {
    Some(serde_json::from_slice::<Value>(content).ok()?["policyName"].as_str()?.into())
}

/// The checksums that the kubelet accepts for these fields. `None` where its way to compute them is not known.
///
/// Most are hashes of how Go prints a value, which any release may change. So no later one is presumed on.
fn right_checksums(name: &str, fields: &Map<String, Value>, version: &Version) -> Option<Vec<u32>> {
    let text = |field: &str| fields.get(field)?.as_str();
    let is_blank = |field: &str| fields.get(field).is_none_or(|map| map.as_object().is_some_and(Map::is_empty));
    if version.is_at_least(1, 35) {
        return None;
    }
    match name {
        CPU if is_blank("entries") => {
            let (policy, cpus) = (text("policyName")?, text("defaultCpuSet")?);
            let with_entries_of = |kind: &str| {
                hash(&format!(
                    "(*state.CPUManagerCheckpoint){{PolicyName:(string){policy} DefaultCPUSet:(string){cpus} \
                     Entries:(map[string]{kind})map[] Checksum:(checksum.Checksum)0}}"
                ))
            };
            // The last two are those of earlier formats.
            Some(vec![with_entries_of("map[string]string"), with_entries_of("string"), 0])
        }
        MEMORY if is_blank("entries") && is_blank("machineState") => Some(vec![hash(&format!(
            "(*state.MemoryManagerCheckpoint){{PolicyName:(string){} MachineState:(state.NUMANodeMap)map[] \
             Entries:(state.ContainerMemoryAssignments)map[] Checksum:(checksum.Checksum)0}}",
            text("policyName")?
        ))]),
        DYNAMIC_RESOURCES if version.is_at_least(1, 33) => {
            let mut crc = flate2::Crc::new();
            crc.update(text("Data")?.as_bytes());
            Some(vec![crc.sum()])
        }
        _ if POD_RESOURCES.contains(&name) => Some(vec![hash(&format!("(string){}", text("data").unwrap_or("")))]),
        _ => None,
    }
}

/// The 32-bit FNV-1a hash.
fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// As a kubelet of 1.34 has written them.
    pub const WRITTEN: [(&str, &str); 3] = [
        (CPU, r#"{"policyName":"none","defaultCpuSet":"","checksum":1353318690}"#),
        (MEMORY, r#"{"policyName":"None","machineState":{},"checksum":4236770233}"#),
        (
            DYNAMIC_RESOURCES,
            r#"{"Data":"{\"kind\":\"DRACheckpoint\",\"apiVersion\":\"checkpoint.dra.kubelet.k8s.io/v1\",\"ClaimInfoStateList\":[]}","Checksum":2361995144}"#,
        ),
    ];

    fn judged(name: &str, content: &str, version: &str) -> Option<&'static str> {
        damage(name, content.as_bytes(), Some(&version.to_owned().try_into().unwrap()))
    }

    #[test]
    fn a_checkpoint_passes_whole_and_with_no_cut_and_no_other_checksum() {
        for (name, content) in WRITTEN {
            assert_eq!(judged(name, content, "1.34.3"), None);
            for end in 0..content.len() {
                assert!(judged(name, &content[..end], "1.34.3").is_some(), "{name} cut to {end}");
            }
            let other = content.replace("hecksum\":", "hecksum\":1");
            assert_eq!(judged(name, &other, "1.34.3"), Some("does not match its checksum"));
        }
        assert!(judged(POD_RESOURCES[1], "{}", "1.34.3").is_some());
    }

    #[test]
    fn a_checksum_that_cannot_be_computed_is_taken_on_trust() {
        assert_eq!(judged(CPU, r#"{"policyName":"none","defaultCpuSet":"","checksum":3242152201}"#, "1.17.3"), None);
        assert_eq!(judged(CPU, r#"{"policyName":"none","defaultCpuSet":"","checksum":7}"#, "1.35.0"), None);
        let assigned = r#"{"policyName":"static","defaultCpuSet":"0","entries":{"a":{"b":"1"}},"checksum":7}"#;
        assert_eq!(judged(CPU, assigned, "1.34.3"), None);
        assert_eq!(judged("future_state", r#"{"checksum":7}"#, "1.34.3"), None);
    }
}
