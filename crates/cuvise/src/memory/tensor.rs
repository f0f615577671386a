//! Letting a program's own types stand where a buffer can.

use std::rc::Rc;
use std::sync::Arc;

use super::{Buffer, View, ViewMut};

/// A type that holds elements on the GPU, such as a tensor. A reference to it can be a kernel's
/// input, and the source of a copy or a download.
///
/// `Arc` and `Rc` have it, around a [`Buffer`] or around any type that has it.
///
/// ```
/// use cuvise::{AsView, AsViewMut, Buffer, Launch, View, ViewMut};
///
/// struct Matrix {
///     elements: Buffer<f32>,
///     rows: usize,
/// }
///
/// impl AsView for Matrix {
///     type Element = f32;
///
///     fn as_view(&self) -> View<'_, f32> {
///         self.elements.view()
///     }
/// }
///
/// impl AsViewMut for Matrix {
///     fn as_view_mut(&mut self) -> ViewMut<'_, f32> {
///         self.elements.view_mut()
///     }
/// }
///
/// # let context = cuvise_sim::Machine::default().context()?;
/// # let stream = context.stream()?;
/// # let saxpy = context.library(cuvise_sim::SAXPY)?.checked("saxpy")?;
/// let x = Matrix { elements: stream.filled(4, 1.0)?, rows: 2 };
/// let mut y = Matrix { elements: stream.filled(4, 5.0)?, rows: 2 };
/// stream.run(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32))?;
/// assert_eq!(stream.to_host(&y)?, [7.0; 4]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub trait AsView {
    /// The type of its elements.
    type Element;

    /// Its elements, to be read.
    fn as_view(&self) -> View<'_, Self::Element>;
}

/// Like [`AsView`], and a mutable reference to it can be a kernel's output, or the destination of a
/// copy, a fill or an upload.
///
/// ```
/// use cuvise::{AsView, AsViewMut, Buffer, View, ViewMut};
///
/// struct Image(Buffer<u8>);
///
/// impl AsView for Image {
///     type Element = u8;
///
///     fn as_view(&self) -> View<'_, u8> {
///         self.0.view()
///     }
/// }
///
/// impl AsViewMut for Image {
///     fn as_view_mut(&mut self) -> ViewMut<'_, u8> {
///         self.0.view_mut()
///     }
/// }
///
/// # let stream = cuvise_sim::Machine::default().context()?.stream()?;
/// let mut image = Image(stream.zeroed(2)?);
/// stream.fill(&mut image, 255)?;
/// assert_eq!(stream.to_host(&image)?, [255, 255]);
/// # Ok::<(), cuvise::Error>(())
/// ```
pub trait AsViewMut: AsView {
    /// Its elements, to be written.
    fn as_view_mut(&mut self) -> ViewMut<'_, Self::Element>;
}

macro_rules! through {
    ($($pointer:ident)*) => {$(
        impl<T, K> AsView for $pointer<Buffer<T, K>> {
            type Element = T;

            #[inline]
            fn as_view(&self) -> View<'_, T> {
                self.view()
            }
        }

        impl<V: AsView + ?Sized> AsView for $pointer<V> {
            type Element = V::Element;

            #[inline]
            fn as_view(&self) -> View<'_, V::Element> {
                V::as_view(self)
            }
        }
    )*};
}

through!(Arc Rc);

#[diagnostic::do_not_recommend]
impl<'a, V: AsView + ?Sized> From<&'a V> for View<'a, V::Element> {
    #[inline]
    fn from(owner: &'a V) -> Self {
        owner.as_view()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, V: AsViewMut + ?Sized> From<&'a mut V> for ViewMut<'a, V::Element> {
    #[inline]
    fn from(owner: &'a mut V) -> Self {
        owner.as_view_mut()
    }
}
