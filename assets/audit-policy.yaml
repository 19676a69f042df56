apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
  - level: None
    resources:
      - {group: "", resources: [events]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
  - level: None
    userGroups: ["system:nodes"]
    verbs: [get, list, watch]
  # Who changed access, and to what.
  - level: Request
    verbs: [create, update, patch, delete]
    resources: [{group: rbac.authorization.k8s.io}]
  # Any other body may hold a secret.
  - level: Metadata
