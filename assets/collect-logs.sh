#!/bin/sh
# `aks-engine get-logs` runs this through sudo, and then reads /tmp/logs.zip as the user who logged in.
set -eu
PATH=$PATH:/usr/local/bin:/opt/bin:/opt/nodeboot

# Made apart and then renamed, so that nothing is written through a link that another user has put in /tmp.
work=$(mktemp -d /tmp/nodeboot-logs.XXXXXX)
trap 'rm -rf "$work"' EXIT
nodeboot logs --out "$work/logs.zip" >/dev/null
chown "${SUDO_UID:-0}" "$work/logs.zip"
mv -fT "$work/logs.zip" /tmp/logs.zip
echo "The logs are in /tmp/logs.zip"
