# shellcheck shell=bash
# kubelet.sh sources this first. It makes the mount that the kubelet needs, and lets the
# script's own lines run at every start with the effect of running once.

mkdir -p /var/lib/kubelet /var/lib/cni || exit
if ! findmnt --mountpoint /var/lib/kubelet >/dev/null; then
    mount --rbind /var/lib/kubelet /var/lib/kubelet || exit
fi
mount --make-shared /var/lib/kubelet || exit

# Adds a rule only if it is not there, and passes over a table that the kernel lacks.
add_rule_once() {
    local program=$1 table=filter check=() adds=false
    shift
    local original=("$@")
    while (($#)); do
        case $1 in
        -A | --append | -I | --insert)
            adds=true
            check+=(-C "${2-}")
            shift
            if [[ ${2-} =~ ^[0-9]+$ ]]; then shift; fi
            ;;
        -t | --table)
            table=${2-}
            check+=("$1")
            ;;
        *) check+=("$1") ;;
        esac
        shift || break
    done
    if [[ $table == security ]] && ! command "$program" -w -t "$table" -S >/dev/null 2>&1; then
        echo "This kernel has no $table table, so a rule for it is left out." >&2
    elif ! $adds || ! command "$program" -w "${check[@]}" 2>/dev/null; then
        command "$program" -w "${original[@]}"
    fi
}

iptables() { add_rule_once iptables "$@"; }
ip6tables() { add_rule_once ip6tables "$@"; }

# Many images no longer have net-tools.
ifconfig() {
    if [[ ${2-} == mtu && ${4-up} == up && $# -le 4 ]]; then
        ip link set dev "$1" mtu "${3-}" up
    else
        command ifconfig "$@"
    fi
}
