#!/usr/bin/env python3
"""known-lines.py CLONE...: prints assets/known-lines.txt, from git clones of aks-engine and aks-engine-azurestack.

It reads the templates of the provisioning scripts at HEAD and at every release from 0.43 on.
src/input/aks_engine/patches.rs makes the same digests of an input's lines.
"""

import hashlib
import re
import subprocess
import sys
from collections.abc import Iterator

FIRST_MINOR = 43
TEMPLATES = "parts/k8s/cloud-init/"
SCRIPT = re.compile(r"artifacts/(cse_\w+\.sh|(setup-custom-search-domains|generateproxycerts|mountetcd)\.sh|etcd\.service)$")
# The script that sets etcd up is part of the masters' custom data.
ETCD_SCRIPT = re.compile(r"- path: \S+/setup-etcd\.sh\n.*?content: \|\n(.*?#EOF)", re.S)
# A comment or a condition of Go's templates. The lines on both sides of a condition count.
CONTROL = re.compile(r"\{\{-? ?(/\*.*?\*/|(if|else|end)\b.*?) ?-?\}\}", re.S)
# Where the generator, or the kubelet's script, fills a value in.
VALUE = re.compile(r"\{\{.*?\}\}|<searchDomain\w+>")
# Values that never vary, and that can be all there is to tell one command from another.
CONSTANTS = {
    "GetCSEHelpersScriptFilepath": "/opt/azure/containers/provision_source.sh",
    "GetCSEInstallScriptFilepath": "/opt/azure/containers/provision_installs.sh",
    "GetCSEConfigScriptFilepath": "/opt/azure/containers/provision_configs.sh",
    "GetCustomCloudConfigCSEScriptFilepath": "/opt/azure/containers/provision_configs_custom_cloud.sh",
    "GetCustomCloudAzureCNIConfigCSEScriptFilepath": "/opt/azure/containers/provision_azurestack_cni.sh",
    "GetCustomSearchDomainsCSEScriptFilepath": "/opt/azure/containers/setup-custom-search-domains.sh",
    "GetUbuntu2004DisaStigScriptFilepath": "/opt/azure/containers/provision_stig_ubuntu2004.sh",
    "GetUbuntu2204DisaStigScriptFilepath": "/opt/azure/containers/provision_stig_ubuntu2204.sh",
}


def git(clone: str, *arguments: str) -> str:
    return subprocess.run(["git", "-C", clone, *arguments], check=True, capture_output=True, text=True).stdout


def templates(clone: str) -> Iterator[str]:
    """Yield each version of each script once."""
    revisions = ["HEAD"]
    for tag in git(clone, "tag").split():
        release = re.fullmatch(r"(release-)?v0\.(\d+)\.\d+", tag)
        if release and int(release[2]) >= FIRST_MINOR:
            revisions.append(tag)
    files = set()
    for revision in revisions:
        files.update(git(clone, "ls-tree", "-r", revision, TEMPLATES).splitlines())
    for file in files:
        _, _, blob, path = file.split()
        if SCRIPT.search(path):
            yield git(clone, "cat-file", "blob", blob)
        elif path.endswith("masternodecustomdata.yml"):
            yield from ETCD_SCRIPT.findall(git(clone, "cat-file", "blob", blob))


def entry(line: str) -> str:
    """The digest of a line. For one with values in it, the lengths of the text before and after them follow."""
    pieces = VALUE.split(line)
    if len(pieces) == 1:
        return digest(line)
    before, after = pieces[0], pieces[-1]
    if not before + after:
        sys.exit(f"{line} would match any line; add its value to CONSTANTS")
    unquoted = "".join("".join(pieces).split('"')[::2])
    operators = sum(character in ";&|" for character in unquoted)
    around = f"{before}\n{operators}\n{after}"
    return f"{digest(around)} {len(before.encode())} {len(after.encode())}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def constant(value: re.Match[str]) -> str:
    """The text of a value that never varies. Any other is left as it is."""
    return CONSTANTS.get(value[1], value[0])


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    entries = set()
    for clone in sys.argv[1:]:
        for template in templates(clone):
            template = CONTROL.sub("", template)
            template = re.sub(r"\{\{(\w+) ?\}\}", constant, template)
            for line in template.splitlines():
                line = " ".join(line.split())
                if line and not line.startswith("#"):
                    entries.add(entry(line))
    print("\n".join(sorted(entries)))


if __name__ == "__main__":
    main()
