# Models are in models/ and outcomes in logs/. It needs a storage class that several nodes can write.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: floorcast-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
