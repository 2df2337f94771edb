# A standing cluster for KubeRay 1.6 or later: a CPU head, and up to 8 GPU pods that come and go with the work.
# Change what is marked CHANGE; docs/clusters.md has the commands.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raycipe
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token # KubeRay makes one, in a Secret named as the cluster
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 600
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # it runs drivers, and never a worker
      disable-usage-stats: "true"
    template:
      spec:
        serviceAccountName: raycipe
        restartPolicy: Never
        containers:
          - name: head
            image: raycipe:0.1.0 # CHANGE to where you pushed cluster/Dockerfile's image
            env:
              - name: RAYCIPE_STORE
                value: s3://your-bucket/raycipe # CHANGE
              # Ray tells no job how far it can grow. Keep these at maxReplicas times a worker's limits.
              - name: RAYCIPE_MAX_CPUS
                value: "48"
              - name: RAYCIPE_MAX_GPUS
                value: "8"
              - name: RAY_JOB_STOP_WAIT_TIME_S
                value: "120"
            envFrom:
              # AWS_ variables, unless the service account has a role. Each job hands them to its workers.
              - secretRef: {name: raycipe-s3, optional: true}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: raycipe
          restartPolicy: Never
          terminationGracePeriodSeconds: 90
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: raycipe:0.1.0 # CHANGE
              resources:
                requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
              lifecycle:
                preStop: # on this notice a run saves a checkpoint and moves
                  exec:
                    command:
                      - bash
                      - -c
                      - ray drain-node --reason DRAIN_NODE_REASON_PREEMPTION --reason-message eviction && sleep 60
