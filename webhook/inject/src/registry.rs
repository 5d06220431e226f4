//! Which registry an image comes from.

const DOCKER_HUB: &str = "docker.io";

/// Whether `image` is pulled from `registry`, a host with an optional port.
pub(crate) fn serves(registry: &str, image: &str) -> bool {
    !image.is_empty() && canonical(host(image)).eq_ignore_ascii_case(canonical(registry))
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
    fn an_image_belongs_to_exactly_its_host() {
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
        ] {
            assert_eq!(serves(registry, image), expected, "{image} from {registry}");
        }
    }
}
