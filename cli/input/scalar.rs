//! Corrects the few unquoted scalars that serde-saphyr types otherwise than kubectl, whose types the manual promises.

use serde_json::Value;

/// What kind of tag a value has.
#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    None,
    /// Such as `!!str`.
    Standard,
    /// Such as `!port`.
    Own,
}

impl Tag {
    pub fn of(tag: Option<&str>) -> Self {
        tag.map_or(Self::None, |tag| if tag.starts_with("tag:yaml.org,") { Self::Standard } else { Self::Own })
    }
}

/// What kubectl makes of `spelling`, given what the library made of it: `None` for infinity and NaN.
pub fn as_in_kubectl(read: Option<Value>, spelling: &str, tag: Tag) -> Result<Value, &'static str> {
    Ok(match read {
        // `1e999` is too large for a number, so it is text.
        None if spelling.contains(|c: char| c.is_ascii_digit()) => spelling.into(),
        None => return Err("Kubernetes has no infinite or undefined numbers; quote the value"),
        // A tag of the user's own, as in `!port 80`, makes text.
        Some(value) if !value.is_string() && tag == Tag::Own => spelling.into(),
        // `yes`, `Yes` and `YES` are true, but `yEs` is text.
        Some(Value::Bool(_))
            if spelling.contains(char::is_lowercase) && spelling.chars().skip(1).any(char::is_uppercase) =>
        {
            spelling.into()
        }
        // Numbers may have underscores anywhere and a capital in their prefix, as in `1__0` and `0X1F`.
        Some(Value::String(text)) if text == spelling && tag == Tag::None => number(&text).map_or(text.into(), whole),
        Some(value) => whole(value),
    })
}

fn number(text: &str) -> Option<Value> {
    let is_numeric = text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
    let digits = is_numeric.then(|| text.replace('_', "").to_lowercase())?;
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    serde_saphyr::from_str_with_options(&digits, options).ok().filter(Value::is_number)
}

/// kubectl sends JSON, in which it writes `1.0` and `1e3` as whole numbers.
fn whole(value: Value) -> Value {
    match value.as_f64() {
        Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 9e18 => (number as i64).into(),
        _ => value,
    }
}
