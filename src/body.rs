//! Reading an HTTP body without letting the other side decide how much memory that takes.

use http_body_util::BodyExt;

pub enum BodyError {
    TooLarge,
    CutOff,
}

pub async fn read_body<B>(mut body: B, limit: usize) -> Result<Vec<u8>, BodyError>
where
    B: BodyExt<Data: AsRef<[u8]>> + Unpin,
{
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(BodyError::TooLarge);
    }
    let mut bytes = Vec::with_capacity(announced);
    while let Some(frame) = body.frame().await {
        if let Ok(data) = frame.map_err(|_| BodyError::CutOff)?.into_data() {
            if bytes.len() + data.as_ref().len() > limit {
                return Err(BodyError::TooLarge);
            }
            bytes.extend_from_slice(data.as_ref());
        }
    }
    Ok(bytes)
}
