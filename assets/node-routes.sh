#!/bin/bash
# node-routes.sh NODE: keeps a route to the pods of every other node, where no cloud does.
set -u -o pipefail
export PATH=$PATH:/opt/bin KUBECONFIG=/var/lib/kubelet/kubeconfig

# A line for each node: its name, its ranges and its addresses. Before 1.16 there is only `podCIDR`.
line='{.metadata.name}|{.spec.podCIDR} {.spec.podCIDRs[1:]}|{.status.addresses[?(@.type=="InternalIP")].address}{"\n"}'

# Without the file, kubectl would try whatever listens on port 8080.
[[ -s $KUBECONFIG ]] || exit 1
kubectl get nodes --watch --output "jsonpath=$line" | while IFS='|' read -r name ranges addresses; do
    [[ $name == "$1" ]] && continue
    for range in $ranges; do
        for address in $addresses; do
            if [[ $range == *:* && $address == *:* || $range != *:* && $address != *:* ]]; then
                ip route replace "$range" via "$address"
                break
            fi
        done
    done
done
