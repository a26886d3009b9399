# Scales on the group's lag. It needs KEDA (keda.sh), and a TriggerAuthentication for a secured cluster.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: lpath-stream
spec:
  scaleTargetRef: {name: lpath-stream}
  minReplicaCount: 1
  maxReplicaCount: 6 # more workers than partitions would stand idle
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092 # in full, since KEDA looks it up from its own namespace
        consumerGroup: lpath-stream.images
        topic: images
        lagThreshold: "10000"
        offsetResetPolicy: earliest
