//! Which registry an image comes from.

use podshare_api::glob;

const DOCKER_HUB: &str = "docker.io";

/// Whether `image` is pulled from `registry`, a host with an optional port.
///
/// As the kubelet matches a credential to an image, the ports must be equal, and a `*` stays within one part of the host.
pub(crate) fn serves(registry: &str, image: &str) -> bool {
    let [registry, actual] = [registry, host(image)].map(|it| canonical(it).to_ascii_lowercase());
    let [(pattern, wanted_port), (host, port)] = [&registry, &actual].map(|it| it.rsplit_once(':').unwrap_or((it, "")));
    !image.is_empty()
        && port == wanted_port
        && host.split('.').count() == pattern.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(|(pattern, part)| glob(pattern, part))
}

/// As container runtimes read it: the first component is a host only if it could not be a user on Docker Hub.
fn host(image: &str) -> &str {
    let is_host = |first: &&str| *first == "localhost" || first.contains(|c| matches!(c, '.' | ':' | 'A'..='Z'));
    image.split_once('/').map(|(first, _)| first).filter(is_host).unwrap_or(DOCKER_HUB)
}

fn canonical(host: &str) -> &str {
    if matches!(host, "index.docker.io" | "registry-1.docker.io") { DOCKER_HUB } else { host }
}

#[cfg(test)]
mod tests {
    use super::serves;

    #[test]
    fn an_image_belongs_to_its_host_and_to_the_patterns_that_the_kubelet_would_match() {
        for (registry, image, expected) in [
            ("docker.io", "nginx", true),
            ("docker.io", "nginx:1.27", true),
            ("docker.io", "bitnami/redis@sha256:00", true),
            ("docker.io", "index.docker.io/library/nginx", true),
            ("index.docker.io", "nginx", true),
            ("docker.io", "localhost/app", false),
            ("docker.io", "", false),
            ("harbor.example.com", "Harbor.example.com/a/b:1", true),
            ("harbor.example.com", "harbor.example.com:8443/a", false),
            ("harbor.example.com", "harbor.example.com.example.org/a", false),
            ("harbor.example.com", "harbor.example.com", false),
            ("localhost:5000", "localhost:5000/a", true),
            ("*.dkr.ecr.*.amazonaws.com", "123456789012.dkr.ecr.eu-west-1.amazonaws.com/a:1", true),
            ("*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.cn-north-1.amazonaws.com.cn/a", false),
            ("*.example.com", "example.com/a", false),
            ("*.example.com", "a.b.example.com/a", false),
            ("*.example.com", "a.example.com:5000/a", false),
            ("*.example.com:5000", "a.example.com:5000/a", true),
            ("registry.*", "registry.local:5000/a", false),
            ("*-docker.pkg.dev", "europe-west1-docker.pkg.dev/a", true),
            ("*-docker.pkg.dev", "docker.pkg.dev/a", false),
            ("*.io", "nginx", true),
            ("*.docker.io", "nginx", false),
            ("*", "quay.io/a", false),
        ] {
            assert_eq!(serves(registry, image), expected, "{image} from {registry}");
        }
    }
}
