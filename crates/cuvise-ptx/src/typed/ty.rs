//! The types that instructions and declarations name.

keywords! {
    /// A type. `x2` and `x4` pack that many elements into one register.
    pub enum Type {
        // Untyped bits
        Pred = "pred",
        B1 = "b1",
        B2 = "b2",
        B4 = "b4",
        B8 = "b8",
        B16 = "b16",
        B32 = "b32",
        B64 = "b64",
        B128 = "b128",
        B1024 = "b1024",

        // Integers
        U2 = "u2",
        U4 = "u4",
        U8 = "u8",
        U16 = "u16",
        U32 = "u32",
        U64 = "u64",
        S2 = "s2",
        S4 = "s4",
        S8 = "s8",
        S16 = "s16",
        S32 = "s32",
        S64 = "s64",
        U8x4 = "u8x4",
        S8x4 = "s8x4",
        U16x2 = "u16x2",
        S16x2 = "s16x2",

        // Floats
        F16 = "f16",
        F32 = "f32",
        F64 = "f64",
        Bf16 = "bf16",
        Tf32 = "tf32",
        F16x2 = "f16x2",
        Bf16x2 = "bf16x2",
        F32x2 = "f32x2",

        // Narrow floats
        E4m3 = "e4m3",
        E5m2 = "e5m2",
        E3m2 = "e3m2",
        E2m3 = "e2m3",
        E2m1 = "e2m1",
        Ue8m0 = "ue8m0",
        Ue4m3 = "ue4m3",
        Ue5m3 = "ue5m3",
        E4m3x2 = "e4m3x2",
        E5m2x2 = "e5m2x2",
        E3m2x2 = "e3m2x2",
        E2m3x2 = "e2m3x2",
        E2m1x2 = "e2m1x2",
        Ue8m0x2 = "ue8m0x2",
        Ue5m3x2 = "ue5m3x2",
        S2f6x2 = "s2f6x2",
        E4m3x4 = "e4m3x4",
        E5m2x4 = "e5m2x4",
        E3m2x4 = "e3m2x4",
        E2m3x4 = "e2m3x4",
        E2m1x4 = "e2m1x4",

        // Rows of a matrix
        B8x16 = "b8x16",
        B6x16P32 = "b6x16_p32",
        B4x16P64 = "b4x16_p64",

        // Opaque handles
        Texref = "texref",
        Samplerref = "samplerref",
        Surfref = "surfref",
    }
}

impl Type {
    /// The bits that one value takes in a register or in memory, padding included.
    pub fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred | B1 => 1,
            B2 | U2 | S2 => 2,
            B4 | U4 | S4 | E2m1 => 4,
            B8 | U8 | S8 | E4m3 | E5m2 | E3m2 | E2m3 | Ue8m0 | Ue4m3 | Ue5m3 | E2m1x2 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E2m1x4 => 16,
            E4m3x2 | E5m2x2 | E3m2x2 | E2m3x2 | Ue8m0x2 | Ue5m3x2 | S2f6x2 => 16,
            B32 | U32 | S32 | F32 | Tf32 | U8x4 | S8x4 | U16x2 | S16x2 | F16x2 | Bf16x2 => 32,
            E4m3x4 | E5m2x4 | E3m2x4 | E2m3x4 => 32,
            B64 | U64 | S64 | F64 | F32x2 | Texref | Samplerref | Surfref => 64,
            B128 | B8x16 | B6x16P32 | B4x16P64 => 128,
            B1024 => 1024,
        }
    }

    /// The type of each half, if this is a pair.
    pub fn half(self) -> Option<Self> {
        use Type::*;
        Some(match self {
            U16x2 => U16,
            S16x2 => S16,
            F16x2 => F16,
            Bf16x2 => Bf16,
            F32x2 => F32,
            E4m3x2 => E4m3,
            E5m2x2 => E5m2,
            E3m2x2 => E3m2,
            E2m3x2 => E2m3,
            E2m1x2 => E2m1,
            Ue8m0x2 => Ue8m0,
            Ue5m3x2 => Ue5m3,
            _ => return None,
        })
    }

    /// Whether it is one signed or unsigned integer.
    pub fn is_integer(self) -> bool {
        use Type::*;
        matches!(self, U2 | U4 | U8 | U16 | U32 | U64 | S2 | S4 | S8 | S16 | S32 | S64)
    }
}
