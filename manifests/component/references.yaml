# Where Shares and FleetShares refer to a ConfigMap or Secret.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: podshare.dev, kind: Share, path: spec/source}
      - {group: podshare.dev, kind: Share, path: spec/overlays/from}
      - {group: podshare.dev, kind: FleetShare, path: spec/share/source}
      - {group: podshare.dev, kind: FleetShare, path: spec/share/overlays/from}
      - {group: podshare.dev, kind: FleetShare, path: spec/overlays/from}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: podshare.dev, kind: Share, path: spec/source}
      - {group: podshare.dev, kind: Share, path: spec/overlays/from}
      - {group: podshare.dev, kind: FleetShare, path: spec/share/source}
      - {group: podshare.dev, kind: FleetShare, path: spec/share/overlays/from}
      - {group: podshare.dev, kind: FleetShare, path: spec/overlays/from}
