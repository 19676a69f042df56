#!/bin/bash
# Copies each node's role from aks-engine's label to the two that Kubernetes' tools look for.
set -eu
export PATH=$PATH:/opt/bin KUBECONFIG=/var/lib/kubelet/kubeconfig

for role in master agent; do
    kubectl label nodes --request-timeout=30s --overwrite \
        --selector "kubernetes.azure.com/role=$role,!node-role.kubernetes.io/$role" \
        "kubernetes.io/role=$role" "node-role.kubernetes.io/$role="
done
