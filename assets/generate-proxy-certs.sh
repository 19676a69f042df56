#!/bin/sh
# `aks-engine rotate-certs` runs this on each master, the first with OVERRIDE_PROXY_CERTS=true.
if [ "${OVERRIDE_PROXY_CERTS-}" = true ]; then
    exec /opt/nodeboot/nodeboot internal front-proxy --replace
fi
exec /opt/nodeboot/nodeboot internal front-proxy
