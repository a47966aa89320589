# Headless, since each worker has its own page and metrics.
apiVersion: v1
kind: Service
metadata:
  name: stream-bandit
  labels: {app.kubernetes.io/name: stream-bandit}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # A worker that is not ready must still be scraped.
  selector: {app.kubernetes.io/name: stream-bandit}
  ports:
    - {name: http, port: 9464, targetPort: http}
