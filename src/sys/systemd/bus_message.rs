//! The little of D-Bus's wire format that reading a property takes.
//!
//! The D-Bus crates cannot talk to systemd's own socket: zbus rejects the sender's name in its replies, and tokio-dbus
//! cannot log in as root.

/// The part of a message that tells the length of the rest.
pub const FIXED_HEADER: usize = 16;
/// Both ends are on this machine, and write in its byte order.
const BYTE_ORDER: u8 = if cfg!(target_endian = "little") { b'l' } else { b'B' };
const PROTOCOL_VERSION: u8 = 1;

const METHOD_CALL: u8 = 1;
const METHOD_RETURN: u8 = 2;
const ERROR: u8 = 3;

const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
const ERROR_NAME: u8 = 4;
const REPLY_SERIAL: u8 = 5;
const DESTINATION: u8 = 6;
const SIGNATURE: u8 = 8;

/// A call of a method that takes only strings.
pub struct Call<'a> {
    pub destination: &'a str,
    pub path: &'a str,
    pub interface: &'a str,
    pub method: &'a str,
    pub arguments: &'a [&'a str],
}

impl Call<'_> {
    /// Its bytes. The reply will name `serial`, which must not be 0.
    pub fn encode(&self, serial: u32) -> Vec<u8> {
        let mut body = Writer::default();
        for argument in self.arguments {
            body.string(argument);
        }
        let mut fields = Writer::default();
        for (code, kind, value) in [
            (PATH, "o", self.path),
            (INTERFACE, "s", self.interface),
            (MEMBER, "s", self.method),
            (DESTINATION, "s", self.destination),
        ] {
            fields.begin_field(code, kind);
            fields.string(value);
        }
        fields.begin_field(SIGNATURE, "g");
        fields.signature(&"s".repeat(self.arguments.len()));

        let mut message = Writer(vec![BYTE_ORDER, METHOD_CALL, 0, PROTOCOL_VERSION]);
        for number in [body.0.len() as u32, serial, fields.0.len() as u32] {
            message.number(number);
        }
        message.0.extend(fields.0);
        message.align(8);
        message.0.extend(body.0);
        message.0
    }
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn align(&mut self, size: usize) {
        self.0.resize(self.0.len().next_multiple_of(size), 0);
    }

    fn number(&mut self, number: u32) {
        self.align(4);
        self.0.extend(number.to_ne_bytes());
    }

    fn string(&mut self, text: &str) {
        self.number(text.len() as u32);
        self.0.extend(text.bytes().chain([0]));
    }

    fn signature(&mut self, types: &str) {
        self.0.push(types.len() as u8);
        self.0.extend(types.bytes().chain([0]));
    }

    fn begin_field(&mut self, code: u8, kind: &str) {
        self.align(8);
        self.0.push(code);
        self.signature(kind);
    }
}

/// The value of a property or of a header's field.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    /// A count, a time, a truth value, or the id of a job.
    Number(u64),
}

/// A message that has been received.
#[derive(Debug, PartialEq)]
pub enum Message {
    /// The reply to the call with this serial number. It has a value if it is that of a property.
    Return {
        serial: u64,
        value: Option<Value>,
    },
    Error {
        serial: u64,
        name: String,
        text: String,
    },
    Signal,
}

/// How many bytes follow the fixed header.
pub fn remaining_length(header: &[u8; FIXED_HEADER]) -> Option<usize> {
    let length_at = |at| Reader { bytes: header, at }.length();
    length_at(12)?.next_multiple_of(8).checked_add(length_at(4)?)
}

impl Message {
    /// Reads one whole message. `None` if it is malformed.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let &[BYTE_ORDER, kind, ..] = bytes else { return None };
        if kind != METHOD_RETURN && kind != ERROR {
            return Some(Self::Signal);
        }
        let mut reader = Reader { bytes, at: 12 };
        let end_of_fields = reader.length()?.checked_add(FIXED_HEADER)?;
        let (mut serial, mut name, mut signature) = (None, String::new(), String::new());
        while reader.at < end_of_fields {
            reader.align(8);
            match (reader.take()?, reader.variant()?) {
                ([REPLY_SERIAL], Value::Number(number)) => serial = Some(number),
                ([ERROR_NAME], Value::Text(text)) => name = text,
                ([SIGNATURE], Value::Text(text)) => signature = text,
                _ => {}
            }
        }
        reader.align(8);
        if kind == ERROR {
            return Some(Self::Error { serial: serial?, name, text: reader.string().unwrap_or_default() });
        }
        let value = if signature == "v" { Some(reader.variant()?) } else { None };
        Some(Self::Return { serial: serial?, value })
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn align(&mut self, size: usize) {
        self.at = self.at.next_multiple_of(size);
    }

    /// The bytes of a number, which begins at a multiple of its size.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.align(N);
        let bytes = *self.bytes.get(self.at..)?.first_chunk()?;
        self.at += N;
        Some(bytes)
    }

    fn length(&mut self) -> Option<usize> {
        u32::from_ne_bytes(self.take()?).try_into().ok()
    }

    fn text(&mut self, length: usize) -> Option<String> {
        let text = String::from_utf8_lossy(self.bytes.get(self.at..)?.get(..length)?).into();
        self.at += length + 1;
        Some(text)
    }

    fn string(&mut self) -> Option<String> {
        let length = self.length()?;
        self.text(length)
    }

    fn signature(&mut self) -> Option<String> {
        let [length] = self.take()?;
        self.text(length.into())
    }

    fn variant(&mut self) -> Option<Value> {
        match self.signature()?.as_str() {
            "s" | "o" => self.string().map(Value::Text),
            "g" => self.signature().map(Value::Text),
            "b" | "u" => Some(Value::Number(u32::from_ne_bytes(self.take()?).into())),
            "t" => Some(Value::Number(u64::from_ne_bytes(self.take()?))),
            // A job's id and its object.
            "(uo)" => {
                self.align(8);
                Some(Value::Number(u32::from_ne_bytes(self.take()?).into()))
            }
            _ => None,
        }
    }
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    /// A reply to call 7 from the sender `a.b`, whose body is one variant.
    fn reply(variant: &[u8]) -> Vec<u8> {
        let fields = b"\x05\x01u\0\x07\0\0\0\x07\x01s\0\x03\0\0\0a.b\0\0\0\0\0\x08\x01g\0\x01v\0\0";
        [b"l\x02\x01\x01", &[variant.len() as u8, 0, 0, 0][..], b"\x09\0\0\0\x1f\0\0\0", fields, variant].concat()
    }

    #[test]
    fn a_call_is_laid_out_as_the_specification_says() {
        let call = Call { destination: "d", path: "/", interface: "i", method: "M", arguments: &["ab", "c"] };
        let expected: [&[u8]; 7] = [
            b"l\x01\0\x01\x0e\0\0\0\x05\0\0\0\x48\0\0\0",
            b"\x01\x01o\0\x01\0\0\0/\0\0\0\0\0\0\0",
            b"\x02\x01s\0\x01\0\0\0i\0\0\0\0\0\0\0",
            b"\x03\x01s\0\x01\0\0\0M\0\0\0\0\0\0\0",
            b"\x06\x01s\0\x01\0\0\0d\0\0\0\0\0\0\0",
            b"\x08\x01g\0\x02ss\0",
            b"\x02\0\0\0ab\0\0\x01\0\0\0c\0",
        ];
        assert_eq!(call.encode(5), expected.concat());
    }

    #[test]
    fn each_type_of_property_is_read_at_its_alignment_and_no_part_of_a_reply_passes_for_one() {
        for (variant, value) in [
            (&b"\x01s\0\0\x02\0\0\0ok"[..], Value::Text("ok".into())),
            (b"\x01b\0\0\x01\0\0\0", Value::Number(1)),
            (b"\x01t\0\0\0\0\0\0\0\0\0\0\x01\0\0\0", Value::Number(1 << 32)),
            (b"\x04(uo)\0\0\0\x0c\0\0\0", Value::Number(12)),
        ] {
            let bytes = reply(variant);
            assert_eq!(remaining_length(bytes.first_chunk().unwrap()), Some(bytes.len() - FIXED_HEADER));
            assert_eq!(Message::decode(&bytes), Some(Message::Return { serial: 7, value: Some(value) }));
            for length in 0..bytes.len() {
                assert_eq!(Message::decode(&bytes[..length]), None, "{length}");
            }
        }
    }
}
