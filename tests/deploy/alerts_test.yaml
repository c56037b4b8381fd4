rule_files: [../../infra/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'kube_node_status_condition{node="waits", condition="Ready", status="true"}'
        values: 1x4 0x35
      - series: 'kube_volumeattachment_info{node="waits", volumeattachment="waits-1"}'
        values: 1x40
      - series: 'kube_volumeattachment_status_attached{volumeattachment="waits-1"}'
        values: 1x40
      - series: 'kube_node_status_condition{node="detached", condition="Ready", status="true"}'
        values: 1x4 0x35
      - series: 'kube_volumeattachment_info{node="detached", volumeattachment="detached-1"}'
        values: 1x40
      - series: 'kube_volumeattachment_status_attached{volumeattachment="detached-1"}'
        values: 1x7 0x32
      - series: 'kube_node_spec_taint{node="detached", key="node.kubernetes.io/out-of-service", effect="NoExecute"}'
        values: _x7 1x32
      - series: 'kube_node_status_condition{node="empty", condition="Ready", status="true"}'
        values: 1x4 0x13 1x20
      - series: 'kube_node_status_condition{node="cordoned", condition="Ready", status="true"}'
        values: 1x4 0x13 1x20
      - series: 'kube_node_spec_unschedulable{node="cordoned"}'
        values: 1x40
      - series: 'kube_node_status_condition{node="rebooted", condition="Ready", status="true"}'
        values: 1x4 0x3 1x31
      - series: 'kube_volumeattachment_info{node="rebooted", volumeattachment="rebooted-1"}'
        values: 1x40
      - series: 'kube_volumeattachment_status_attached{volumeattachment="rebooted-1"}'
        values: 1x40
      - series: 'kube_node_status_condition{node="skipped", condition="Ready", status="true"}'
        values: 0x40
      - series: 'kube_volumeattachment_info{node="skipped", volumeattachment="skipped-1"}'
        values: 1x40
      - series: 'kube_volumeattachment_status_attached{volumeattachment="skipped-1"}'
        values: 1x40
      - series: 'kube_node_labels{node="skipped", label_ec2_node_reaper_skip="yes"}'
        values: 1x40
      - series: 'kube_node_status_condition{node="back", condition="Ready", status="true"}'
        values: 0x9 1x30
      - series: 'kube_node_spec_unschedulable{node="back"}'
        values: 1x40
      - series: 'kube_node_spec_taint{node="back", key="node.kubernetes.io/out-of-service", value="ec2-node-reaper"}'
        values: 1x40
    alert_rule_test:
      - eval_time: 9m
        alertname: NodeStranded
        exp_alerts: []
      - eval_time: 14m
        alertname: NodeStranded
        exp_alerts:
          - &waits
            exp_labels: {node: waits, severity: critical}
            exp_annotations:
              summary: Node waits is down, and its workload waits for a person.
              description: Run `ec2-node-reaper explain waits --function STACK`.
      - eval_time: 10m
        alertname: NodeStranded
        exp_alerts: [*waits]
      - eval_time: 15m
        alertname: NodeStranded
        exp_alerts:
          - *waits
          - exp_labels: {node: empty, severity: critical}
            exp_annotations:
              summary: Node empty is down, and its workload waits for a person.
              description: Run `ec2-node-reaper explain empty --function STACK`.
      - eval_time: 24m
        alertname: NodeStaysDown
        exp_alerts: []
      - eval_time: 25m
        alertname: NodeStaysDown
        exp_alerts:
          - exp_labels: {node: waits, severity: warning}
            exp_annotations:
              summary: Node waits has been down for 20 minutes, and is still there.
              description: Run `ec2-node-reaper explain waits --function STACK`.
          - exp_labels: {node: detached, severity: warning}
            exp_annotations:
              summary: Node detached has been down for 20 minutes, and is still there.
              description: Run `ec2-node-reaper explain detached --function STACK`.
      - eval_time: 14m
        alertname: ReadyNodeStaysReleased
        exp_alerts: []
      - eval_time: 15m
        alertname: ReadyNodeStaysReleased
        exp_alerts:
          - exp_labels: {node: back, severity: warning}
            exp_annotations:
              summary: Node back is Ready, and the reaper has not taken its taint off.
              description: No pod can run there. Run `ec2-node-reaper sweep --function STACK`, and see why the function does not.
