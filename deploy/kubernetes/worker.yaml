# Set the image, the settings and the volume's claim, and then: kubectl apply -f deploy/kubernetes
apiVersion: v1
kind: ConfigMap
metadata:
  name: lpath-stream
data:
  LPATH_BOOTSTRAP_SERVERS: kafka:9092
  LPATH_TOPIC: images
  LPATH_METRICS_PORT: "9464"
  LPATH_METRICS_HOST: 0.0.0.0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lpath-stream
spec: # without replicas, which scaling.yaml sets
  selector:
    matchLabels: {app: lpath-stream}
  template:
    metadata:
      labels: {app: lpath-stream}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: lpath-stream:0.2.0
          args: [run, /bundles/live] # a link, which is pointed at a new bundle to take it into use
          envFrom:
            - configMapRef: {name: lpath-stream}
            - secretRef: {name: lpath-stream, optional: true} # LPATH_SASL_PASSWORD and the like
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi} # the worker sizes its threads and decoders by these
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bundles, mountPath: /bundles, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: bundles
          persistentVolumeClaim: {claimName: lpath-stream-bundles, readOnly: true}
        - name: scratch
          emptyDir: {}
---
# For Prometheus to find the workers by, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: lpath-stream
  labels: {app: lpath-stream}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: lpath-stream}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
