#!/bin/bash
# monitor.sh UNIT: watches one part of the node, and ends it if it runs but no longer answers.
# systemd, or the kubelet for the API server, then starts it again.
set -u
export PATH=$PATH:/opt/bin
readonly certs=/etc/kubernetes/certs
readonly grace=${GRACE_SECONDS:-300} interval=${INTERVAL_SECONDS:-10} tolerated=6

# A restart mends neither a lost quorum nor a certificate, so only these count against a service:
# no connection (7), an error status where --fail is given (22), and silence (28).
replies() {
    curl --silent --output /dev/null --max-time 10 --noproxy '*' "$@"
    [[ ! $? =~ ^(7|22|28)$ ]]
}

replies_to() {
    replies --cacert $certs/ca.crt --cert "$certs/$1.crt" --key "$certs/$1.key" "$2"
}

case ${1-} in
etcd-monitor)
    unit=etcd
    answers() { replies_to etcdclient https://127.0.0.1:2379/version; }
    ;;
kubelet-monitor)
    unit=kubelet
    answers() { replies --fail http://127.0.0.1:10248/healthz; }
    ;;
docker-monitor)
    if systemctl --quiet is-enabled docker 2>/dev/null; then
        unit=docker
        answers() { timeout 60 docker ps >/dev/null; }
    else
        unit=containerd
        answers() { timeout 60 ctr version >/dev/null; }
    fi
    ;;
apiserver-monitor)
    unit=kubelet
    answers() { replies_to client https://127.0.0.1:443/healthz; }
    ;;
*)
    echo "usage: $0 {etcd,kubelet,docker,apiserver}-monitor" >&2
    exit 2
    ;;
esac

if [[ $1 != docker-monitor ]] && ! command -v curl >/dev/null; then
    echo "curl is missing, so nothing is watched." >&2
    exec sleep infinity
fi

while sleep "$grace"; do
    failures=0
    while ((failures < tolerated)); do
        sleep "$interval"
        # A service that an operator has stopped stays stopped.
        if ! systemctl --quiet is-active "$unit" || answers; then failures=0; else ((++failures)); fi
    done
    echo "$1: no answer $tolerated times in a row." >&2
    if [[ $1 == apiserver-monitor ]]; then
        pkill -KILL -f '^(/hyperkube |[^ ]*/)?kube-apiserver '
    else
        systemctl kill --kill-who=main --signal=KILL "$unit"
    fi
done
