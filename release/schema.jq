# Turns a CRD into a JSON schema that also refuses unknown fields, as kubectl does.
def strict:
  if .properties then .properties |= map_values(strict) | .additionalProperties = false end
  | if .["x-kubernetes-preserve-unknown-fields"] then del(.additionalProperties) end
  | if .items then .items |= strict end
  | if .nullable and .type then .type = [.type, "null"] end
  | del(.nullable, .["x-kubernetes-validations"]);

.spec as {$group, $names, versions: [$version]}
| $version.schema.openAPIV3Schema
| .properties += {
    apiVersion: {enum: ["\($group)/\($version.name)"]},
    kind: {enum: [$names.kind]},
    metadata: {type: "object"}
  }
# The CRD has this misspelling only to refuse it by a rule, and no editor runs those.
| del(.. | objects | .excludeNamespaces)
| strict
| {"$schema": "http://json-schema.org/draft-07/schema#"} + .
