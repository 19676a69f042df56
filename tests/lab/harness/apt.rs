//! Made-up Debian packages, in a repository on the node itself.

use super::Node;

const REPOSITORY: &str = "/srv/repository";

impl Node {
    /// Has apt offer a package that holds these programs in `/usr/bin`, and runs `postinst`. Returns its file.
    pub fn offer(&self, name: &str, version: &str, programs: &[(&str, &str)], postinst: &str) -> String {
        let file = format!("{name}_{version}.deb");
        let control =
            format!("Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: lab\nDescription: x\n");
        self.write("/run/package/DEBIAN/control", 0o644, &control);
        self.write("/run/package/DEBIAN/postinst", 0o755, format!("#!/bin/bash\n{postinst}\n"));
        for (program, script) in programs {
            self.write(&format!("/run/package/usr/bin/{program}"), 0o755, super::stand_in(script));
        }
        self.sh(&format!(
            "mkdir -p {REPOSITORY}; cd {REPOSITORY}
            dpkg-deb -Zgzip --build /run/package {file}; rm -r /run/package
            printf '{control}Filename: {file}\\nSize: %s\\nSHA256: %.64s\\n\\n' $(stat -c %s {file}) \"$(sha256sum {file})\" >>Packages
            echo 'deb [trusted=yes] file:{REPOSITORY} ./' >/etc/apt/sources.list.d/made-up.list"
        ));
        format!("{REPOSITORY}/{file}")
    }

    /// The installed version, or nothing.
    pub fn package_version(&self, name: &str) -> String {
        self.sh(&format!(
            "dpkg-query -Wf '${{db:Status-Status}} ${{Version}}' {name} | sed -n 's/^installed //p' || true"
        ))
    }
}
