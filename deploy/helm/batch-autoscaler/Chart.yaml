apiVersion: v2
name: batch-autoscaler
description: A Kubernetes autoscaler that launches and resizes Jobs without throwing work away
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [autoscaler, batch, jobs, prometheus, queue]
