# State is stored in Kafka. The StatefulSet provides stable pod names, which are the worker ids.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-bandit
spec:
  serviceName: stream-bandit
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: stream-bandit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-bandit}
    spec:
      automountServiceAccountToken: false
      # A Service's link variables, such as STREAM_BANDIT_PORT, would be read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # numba ignores a read-only cache, so copy the image's cache to a writable volume.
        - name: copy-kernels
          image: stream-bandit
          command: [cp, -R, /var/cache/stream-bandit/., /kernels]
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: worker
          image: stream-bandit
          args: [run]
          envFrom:
            - configMapRef: {name: stream-bandit}
            - secretRef: {name: stream-bandit, optional: true}  # For STREAM_BANDIT_SASL_PASSWORD.
          env:
            - name: STREAM_BANDIT_WORKER_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/stream-bandit}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: kernels
          emptyDir: {sizeLimit: 256Mi}
