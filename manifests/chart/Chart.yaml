apiVersion: v2
name: podshare
description: Declare a Secret or ConfigMap once; every Pod in a labelled namespace starts with it
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy, which enforces the read check on sources, is stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [secret, configmap, imagepullsecret, admission-webhook]
