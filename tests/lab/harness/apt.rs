//! A node's apt repositories: one of made-up packages, the lab's archive of Debian's, and the artifact host's.

use super::{Node, SUITE, set_up};

const REPOSITORY: &str = "/srv/repository";
const HOST_SOURCE: &str = "/etc/apt/sources.list.d/lab.list";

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

    /// Has apt offer the packages of the artifact host at `url`, among which is containerd 1.7.
    pub fn add_apt_source(&self, url: &str) {
        self.write(HOST_SOURCE, 0o644, format!("deb [trusted=yes] {url}/apt {SUITE} main\n"));
    }

    pub fn remove_apt_source(&self) {
        self.sh(&format!("rm {HOST_SOURCE}"));
    }

    /// Has apt offer the real packages of `tests/lab/build/archive`.
    pub fn add_archive(&self) {
        set_up(&["archive"]);
        let source = format!("deb [trusted=yes] file:/srv/lab/{SUITE}-archive ./\n");
        self.write("/etc/apt/sources.list.d/archive.list", 0o644, source);
    }

    /// Installs some of those as an image has them: enabled, and not yet started.
    #[track_caller]
    pub fn install_from_archive(&self, packages: &str) {
        self.add_archive();
        self.write("/usr/sbin/policy-rc.d", 0o755, "#!/bin/sh\nexit 101\n");
        self.sh(&format!(
            "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends {packages}
            rm /usr/sbin/policy-rc.d"
        ));
    }

    /// The installed version, or nothing.
    pub fn package_version(&self, name: &str) -> String {
        self.sh(&format!(
            "dpkg-query -Wf '${{db:Status-Status}} ${{Version}}' {name} | sed -n 's/^installed //p' || true"
        ))
    }
}
