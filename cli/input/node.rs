//! A YAML value as serde-saphyr reads it, with its place and its tag. A file has millions, so it is small.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};

use super::scalar::Tag;

#[derive(serde::Deserialize)]
#[serde(from = "Spanned<Tagged<Shape>>")]
pub struct Node {
    pub shape: Shape,
    pub tag: Tag,
    pub line: u32,
    /// Its bytes in the text.
    span: [u32; 2],
}

impl From<Spanned<Tagged<Shape>>> for Node {
    fn from(Spanned { value: Tagged(shape, tag), defined, .. }: Spanned<Tagged<Shape>>) -> Self {
        let (start, size) = defined.span().byte_offset().zip(defined.span().byte_len()).unwrap_or_default();
        let span = [start, start + size].map(|at| at as u32);
        Self { shape, tag: Tag::of(tag.as_deref()), line: defined.line() as u32, span }
    }
}

impl Node {
    /// A scalar as it was typed, with any quotes.
    pub fn spelling<'a>(&self, text: &'a str) -> &'a str {
        text.get(self.span[0] as usize..self.span[1] as usize).unwrap_or_default()
    }
}

pub enum Shape {
    /// `None` for infinity and NaN, which JSON lacks.
    Scalar(Option<Value>),
    List(Box<[Node]>),
    Map(Box<[(Node, Node)]>),
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }
    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Value::Null)))
    }
    fn visit_bool<E>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_i64<E>(self, value: i64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_u64<E>(self, value: u64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_f64<E>(self, value: f64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.is_finite().then(|| value.into())))
    }
    fn visit_str<E>(self, value: &str) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(value.into())))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Shape::Map)
    }
}
