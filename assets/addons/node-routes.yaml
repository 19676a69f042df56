# Each node reads the others' addresses and pod ranges, to keep its routes to them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "nodeboot:node-routes"}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "nodeboot:node-routes"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "nodeboot:node-routes"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
