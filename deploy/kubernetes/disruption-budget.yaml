apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-bandit
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: stream-bandit}
