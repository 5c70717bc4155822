#!/bin/sh
# Prints the rules as the Prometheus Operator wants them. Pipe it to `kubectl apply -f -`.
set -eu
cat <<HEAD
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mccmon
spec:
HEAD
sed 's/^./  &/' "$(dirname "$0")/../prometheus/rules.yaml"
