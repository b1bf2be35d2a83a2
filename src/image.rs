use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use imagesize::ImageType;

use crate::{Error, Image, Result, limits};

impl Image {
    /// An image from the bytes of its file.
    pub fn new(file: &[u8]) -> Self {
        Self { media_type: String::new(), data: STANDARD.encode(file) }
    }

    /// Refuses what a provider would, and corrects the media type, which providers compare with the data.
    pub(crate) fn check(&mut self) -> Result<()> {
        limits::check("the size of an image in base64", self.data.len(), limits::IMAGE)?;
        if self.data.bytes().any(|byte| byte.is_ascii_whitespace()) {
            self.data.retain(|c| !c.is_ascii_whitespace());
        }
        let file = STANDARD
            .decode(&self.data)
            .map_err(|error| Error::invalid(format!("an image's data is not base64: {error}")))?;
        let media_type = match imagesize::image_type(&file) {
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Gif) => "image/gif",
            Ok(ImageType::Webp) => "image/webp",
            _ => return Err(Error::invalid("an image is not a PNG, JPEG, GIF or WebP file")),
        };
        let size = imagesize::blob_size(&file).ok().filter(|size| size.width > 0 && size.height > 0);
        let size = size.ok_or_else(|| Error::invalid("an image's header is damaged"))?;
        limits::check("an image's longer side in pixels", size.width.max(size.height), limits::IMAGE_SIDE)?;
        media_type.clone_into(&mut self.media_type);
        Ok(())
    }
}
