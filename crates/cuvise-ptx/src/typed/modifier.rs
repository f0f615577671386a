//! The modifiers of an instruction, by family.

use crate::syntax::Space;

keywords! {
    /// A state space as an instruction names it.
    pub enum StateSpace {
        Global = "global",
        Const = "const",
        Local = "local",
        Param = "param",
        ParamEntry = "param::entry",
        ParamFunc = "param::func",
        Shared = "shared",
        SharedCta = "shared::cta",
        SharedCluster = "shared::cluster",
    }
}

impl StateSpace {
    /// The space without its qualifier, as a variable is declared in.
    pub fn base(self) -> Space {
        match self {
            Self::Global => Space::Global,
            Self::Const => Space::Const,
            Self::Local => Space::Local,
            Self::Param | Self::ParamEntry | Self::ParamFunc => Space::Param,
            Self::Shared | Self::SharedCta | Self::SharedCluster => Space::Shared,
        }
    }
}

keywords! {
    /// How a result is rounded.
    pub enum Rounding {
        // To a float
        Rn = "rn",
        Rna = "rna",
        Rz = "rz",
        Rm = "rm",
        Rp = "rp",
        Rs = "rs",

        // To a whole number
        Rni = "rni",
        Rzi = "rzi",
        Rmi = "rmi",
        Rpi = "rpi",
    }
}

keywords! {
    /// The test of `set`, `setp` and `vset`.
    pub enum Comparison {
        Eq = "eq",
        Ne = "ne",
        Lt = "lt",
        Le = "le",
        Gt = "gt",
        Ge = "ge",

        // Unsigned
        Lo = "lo",
        Ls = "ls",
        Hi = "hi",
        Hs = "hs",

        // True for NaN too
        Equ = "equ",
        Neu = "neu",
        Ltu = "ltu",
        Leu = "leu",
        Gtu = "gtu",
        Geu = "geu",

        // Whether neither input is NaN, or one is
        Num = "num",
        Nan = "nan",
    }
}

keywords! {
    /// How an atomic, a reduction or a test combines two values.
    pub enum Operation {
        Add = "add",
        And = "and",
        Cas = "cas",
        Dec = "dec",
        Exch = "exch",
        Inc = "inc",
        Max = "max",
        Min = "min",
        Or = "or",
        Popc = "popc",
        Xor = "xor",
    }
}

keywords! {
    /// How an access or a fence is ordered with others.
    pub enum Order {
        Weak = "weak",
        Volatile = "volatile",
        Relaxed = "relaxed",
        Acquire = "acquire",
        Release = "release",
        AcqRel = "acq_rel",
        Sc = "sc",
    }
}

keywords! {
    /// The threads that an ordering holds for. `gl` is how `membar` says `gpu`.
    pub enum Scope {
        Cta = "cta",
        Cluster = "cluster",
        Gpu = "gpu",
        Gl = "gl",
        Sys = "sys",
    }
}

keywords! {
    /// Advice to the caches, which never changes what is read or written.
    pub enum Cache {
        // Operators
        Ca = "ca",
        Cg = "cg",
        Cs = "cs",
        Cv = "cv",
        Lu = "lu",
        Wb = "wb",
        Wt = "wt",

        // Levels and sizes to prefetch
        L1 = "L1",
        L2 = "L2",
        L1Bytes32 = "L1::32B",
        L2Bytes64 = "L2::64B",
        L2Bytes128 = "L2::128B",
        L2Bytes256 = "L2::256B",

        // Priorities
        L1EvictFirst = "L1::evict_first",
        L1EvictLast = "L1::evict_last",
        L1EvictNormal = "L1::evict_normal",
        L1EvictUnchanged = "L1::evict_unchanged",
        L1NoAllocate = "L1::no_allocate",
        L2EvictFirst = "L2::evict_first",
        L2EvictLast = "L2::evict_last",
        L2EvictNormal = "L2::evict_normal",
        L2EvictUnchanged = "L2::evict_unchanged",

        // The last operand is a policy
        L2CacheHint = "L2::cache_hint",
    }
}

keywords! {
    /// What comes before the first `::` of a modifier such as `kind::tf32`.
    pub enum Qualifier {
        Acc = "acc",
        Async = "async",
        Collector = "collector",
        Counted = "counted",
        CtaGroup = "cta_group",
        Decompress = "decompress",
        Fabric = "fabric",
        Fence = "fence",
        Generic = "generic",
        GetFirstCtaid = "get_first_ctaid",
        Im2col = "im2col",
        Im2colNoOffs = "im2col_no_offs",
        Kind = "kind",
        Layout = "layout",
        Mbarrier = "mbarrier",
        Multicast = "multicast",
        OpRestrict = "op_restrict",
        Override = "override",
        Pack = "pack",
        PhaseType = "phase_type",
        Proxy = "proxy",
        ScaleVec = "scale_vec",
        Scaled = "scaled",
        Sp = "sp",
        SyncRestrict = "sync_restrict",
        Tensormap = "tensormap",
        Tile = "tile",
        Unpack = "unpack",
        Wait = "wait",
    }
}

keywords! {
    /// A modifier that belongs to no family.
    pub enum Flag {
        // Arithmetic
        TwoPi = "2pi",
        Abs = "abs",
        Approx = "approx",
        Cc = "cc",
        Ftz = "ftz",
        Full = "full",
        Hi = "hi",
        Lo = "lo",
        NaN = "NaN",
        Noftz = "noftz",
        Oob = "oob",
        Po = "po",
        Pzo = "pzo",
        Relu = "relu",
        Sat = "sat",
        Satfinite = "satfinite",
        Shr7 = "shr7",
        Shr15 = "shr15",
        Wide = "wide",
        Xorsign = "xorsign",

        // Classes of float
        Finite = "finite",
        Infinite = "infinite",
        Normal = "normal",
        Notanumber = "notanumber",
        Number = "number",
        Subnormal = "subnormal",

        // Bits
        B4e = "b4e",
        Clamp = "clamp",
        Ecl = "ecl",
        Ecr = "ecr",
        F4e = "f4e",
        L = "l",
        R = "r",
        Rc8 = "rc8",
        Rc16 = "rc16",
        Shiftamt = "shiftamt",
        Wrap = "wrap",

        // Memory
        Cvt = "cvt",
        Fractional = "fractional",
        Mmio = "mmio",
        Nc = "nc",
        Range = "range",
        To = "to",
        Unified = "unified",
        ValidAddr = "valid_addr",

        // Warps and barriers
        Alias = "alias",
        Aligned = "aligned",
        All = "all",
        Any = "any",
        Arrive = "arrive",
        Async = "async",
        Ballot = "ballot",
        Bfly = "bfly",
        Down = "down",
        ExpectTx = "expect_tx",
        Idx = "idx",
        LaunchDependents = "launch_dependents",
        Mask = "mask",
        MbarrierInit = "mbarrier_init",
        NoComplete = "noComplete",
        Noinc = "noinc",
        Parity = "parity",
        Proxy = "proxy",
        Red = "red",
        Sync = "sync",
        Uni = "uni",
        Up = "up",
        Wait = "wait",

        // Matrices
        BlockScale = "block_scale",
        Block16 = "block16",
        Block32 = "block32",
        Col = "col",
        Row = "row",
        Sp = "sp",
        Trans = "trans",

        // Bulk copies and tensor maps
        Bulk = "bulk",
        BulkGroup = "bulk_group",
        CpMask = "cp_mask",
        IgnoreOob = "ignore_oob",
        Im2col = "im2col",
        Im2colNoOffs = "im2col_no_offs",
        Read = "read",
        Tensor = "tensor",
        Tile = "tile",
        Tensormap = "tensormap",
        BoxDim = "box_dim",
        CpFenceproxy = "cp_fenceproxy",
        AllocClass = "alloc_class",
        AllocClassLarge = "alloc_class_large",
        Query = "query",
        ElementStride = "element_stride",
        Elemtype = "elemtype",
        FillMode = "fill_mode",
        GlobalAddress = "global_address",
        GlobalDim = "global_dim",
        GlobalStride = "global_stride",
        InterleaveLayout = "interleave_layout",
        Rank = "rank",
        Replace = "replace",
        SwizzleAtomicity = "swizzle_atomicity",
        SwizzleMode = "swizzle_mode",

        // Tensor memory
        Alloc = "alloc",
        Ashift = "ashift",
        Commit = "commit",
        Cp = "cp",
        Dealloc = "dealloc",
        Exclusive = "exclusive",
        Spcompress = "spcompress",
        Ld = "ld",
        Mma = "mma",
        RelinquishAllocPermit = "relinquish_alloc_permit",
        Shift = "shift",
        St = "st",
        Ws = "ws",
        Tile4x256b = "4x256b",
        Tile16x32bx2 = "16x32bx2",
        Tile16x64b = "16x64b",
        Tile16x128b = "16x128b",
        Tile16x256b = "16x256b",
        Tile32x32b = "32x32b",
        Tile32x128b = "32x128b",
        Tile64x128b = "64x128b",
        Tile128x128b = "128x128b",
        Tile128x256b = "128x256b",
        Warpx4 = "warpx4",
        Warpx2Adjacent = "warpx2::01_23",
        Warpx2Alternate = "warpx2::02_13",

        // Clusters and other GPUs
        GetFirstCtaid = "get_first_ctaid",
        IsCanceled = "is_canceled",
        LdReduce = "ld_reduce",
        QueryCancel = "query_cancel",
        TryCancel = "try_cancel",
        CommitGroup = "commit_group",
        Multimem = "multimem",
        Reduce = "reduce",
        Submit = "submit",
        TryAtom = "try_atom",
        TryGet = "try_get",
        TryPullred = "try_pullred",
        TryPut = "try_put",
        TryRed = "try_red",

        // Textures and surfaces
        Dim1 = "1d",
        Dim2 = "2d",
        Dim3 = "3d",
        Dim4 = "4d",
        Dim5 = "5d",
        Array1 = "a1d",
        Array2 = "a2d",
        Multisample = "2dms",
        ArrayMultisample = "a2dms",
        Cube = "cube",
        ArrayCube = "acube",
        A = "a",
        B = "b",
        G = "g",
        P = "p",
        Base = "base",
        Grad = "grad",
        Level = "level",
        Trap = "trap",
        Zero = "zero",
        Width = "width",
        Height = "height",
        Depth = "depth",
        ArraySize = "array_size",
        ChannelDataType = "channel_data_type",
        ChannelOrder = "channel_order",
        NormalizedCoords = "normalized_coords",
        NumMipmapLevels = "num_mipmap_levels",
        NumSamples = "num_samples",
    }
}
