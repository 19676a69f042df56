# shellcheck shell=sh
# Stands in for the helper file of aks-engine's image. When provision.sh sources it, nodeboot
# takes over. Every other script gets only the few names that it uses.

if [ "${0##*/}" = provision.sh ]; then
    set +x
    # provision.sh has just deleted the end marker, and would wait an hour for it next time.
    printf '#%s\n' HELPERSEOF >>"${0%/*}/provision_source.sh"
    PATH=$PATH:/usr/local/bin:/opt/bin:/opt/nodeboot
    nodeboot apply --cse-env && exit
    code=$?
    # Our output goes to a log. Azure shows only this file, which the extension keeps in the working folder.
    if [ -f stderr ]; then tail -c 4000 /var/log/azure/cluster-provision.log >>stderr; fi
    exit $code
fi

PRIVATE_IP=$(ip -o -4 addr show | awk -F '[ /]+' '!found && ($2 == "eth0" || $2 == "azure0") { print $4; found = 1 }')
export PRIVATE_IP

# nodeboot holds and releases the package itself.
aptmarkWALinuxAgent() { :; }

# retrycmd TRIES PAUSE LIMIT COMMAND...
retrycmd() (
    tries=$1 pause=$2 limit=$3
    shift 3
    until timeout "$limit" "$@"; do
        tries=$((tries - 1))
        [ "$tries" -gt 0 ] || return 1
        sleep "$pause"
    done
)
#HELPERSEOF
