# Edit the image and the settings, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: stream-bandit
    newName: registry.example.com/stream-bandit
    newTag: 0.1.0
# The generated name changes with the settings, so an edit restarts the workers.
configMapGenerator:
  - name: stream-bandit
    literals:
      - STREAM_BANDIT_BOOTSTRAP_SERVERS=kafka:9092
      - STREAM_BANDIT_TOPIC=rewards
