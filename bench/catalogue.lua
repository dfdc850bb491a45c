-- The cases: their fields, their sizes and who runs them. Every contestant starts from the same noise in the
-- same fields, and takes the same number of steps.

---@class bench.Field
---@field [1] string axes: "x" is a dimension, "x+4" has four halo cells in all, "q=9" is nine components
---@field [2] number the least starting value
---@field [3] number the width of the noise above it
---@field result? boolean compared between contestants
---@field margin? integer ghost cells at each end of x and y, which are not compared

---@class bench.Case
---@field name string
---@field about string
---@field fields bench.Field[]
---@field words integer values that one update must move to or from memory, if each step sweeps it once
---@field small string|table<string, string> in cache, as "extents/steps", or one such for each class of machine
---@field large? string|table<string, string> far beyond it
---@field peers string those that run it besides OpenMP and CUDA
---@field types? string[]
---@field orders? string[]
---@field peers_follow_order? boolean else they keep x fastest, which on a square or cube is the same work
---@field calls? boolean each step is a call of its own; else the kernel holds the time loop
---@field pairwise? boolean an update is a pair of cells
---@field headline? boolean counts towards the geometric mean
---@field schedules? table<string, string> what --tune tries, by "cpu" and "gpu"

local BOTH = { "f64", "f32" }
local STENCIL_PEERS = "numba halide devito pystencils torch jax"
local DEPTHS_2D = { cpu = "depth=12/24,tile_x=1024,tile_y=16", gpu = "depth=4/8" }
local DEPTHS_3D = { cpu = "depth=6/12,tile_y=12,tile_z=1/3", gpu = "depth=2/3" }
local SHALLOW = { cpu = "depth=2/4", gpu = "depth=1/2" }

local function input(axes, least, width) return { axes, least or 0, width or 1 } end
local function result(axes, least, width) return { axes, least or 0, width or 1, result = true } end

---@type bench.Case[]
return {
  {
    name = "step2d",
    about = "one 5-point heat step, from one field to another",
    fields = { input "x y", result "x y" },
    words = 2,
    calls = true,
    orders = { "xy", "yx" },
    small = "256x256/500",
    large = { desktop = "6144x6144/4", server = "8192x8192/4", gpu = "16384x16384/6" },
    peers = "",
  },
  {
    name = "step3d",
    about = "one 7-point heat step, from one field to another",
    fields = { input "x y z", result "x y z" },
    words = 2,
    calls = true,
    orders = { "xyz", "xzy", "yxz", "yzx", "zxy", "zyx" },
    small = "48x48x48/300",
    large = { desktop = "320x320x320/4", server = "400x400x400/4", gpu = "640x640x640/6" },
    peers = "",
  },
  {
    name = "heat2d",
    about = "5-point heat equation",
    fields = { result "x y" },
    words = 2,
    types = BOTH,
    headline = true,
    small = { desktop = "256x256/2400", server = "256x256/2400", gpu = "256x256/10000" },
    large = { desktop = "6144x6144/24", server = "8192x8192/24", gpu = "16384x16384/48" },
    peers = STENCIL_PEERS,
    schedules = DEPTHS_2D,
  },
  {
    name = "heat3d",
    about = "7-point heat equation",
    fields = { result "x y z" },
    words = 2,
    types = BOTH,
    headline = true,
    small = "64x64x64/480",
    large = { desktop = "400x400x400/12", server = "512x800x512/12", gpu = "640x640x640/24" },
    peers = STENCIL_PEERS,
    schedules = DEPTHS_3D,
  },
  {
    name = "box27",
    about = "27-point smoothing",
    fields = { result "x y z" },
    words = 2,
    headline = true,
    small = "64x64x64/120",
    large = { desktop = "320x320x320/12", server = "400x400x400/12", gpu = "512x512x512/12" },
    peers = STENCIL_PEERS,
    schedules = DEPTHS_3D,
  },
  {
    name = "wave",
    about = "eighth-order acoustic wave in a varying medium",
    fields = { result "x y z", result "x y z", input("x y z", 0.05, 0.05) },
    words = 4,
    types = { "f32" },
    headline = true,
    small = "64x64x64/120",
    large = { desktop = "360x360x360/12", server = "440x440x440/12", gpu = "640x640x640/12" },
    peers = "numba devito pystencils torch jax",
    schedules = SHALLOW,
  },
  {
    name = "reaction",
    about = "periodic Gray-Scott reaction-diffusion",
    fields = { result("x y", 0.5, 0.5), result("x y", 0.1, 0.3) },
    words = 4,
    headline = true,
    small = "256x256/480",
    large = { desktop = "4096x4096/24", server = "6144x6144/24", gpu = "8192x8192/24" },
    peers = "numba halide pystencils torch jax",
    schedules = DEPTHS_2D,
  },
  {
    name = "fdtd",
    about = "Maxwell's equations on a staggered 2D grid, driven at one wall",
    fields = { result "x y+1", result "x+1 y", result "x y" },
    words = 6,
    headline = true,
    small = "256x256/480",
    large = { desktop = "4096x4096/24", server = "6144x6144/24", gpu = "8192x8192/24" },
    peers = "numba devito torch jax",
    schedules = DEPTHS_2D,
  },
  {
    name = "hdiff",
    about = "COSMO horizontal diffusion",
    fields = { input "x+4 y+4 z", input("x y z", 0.02, 0.01), result "x y z" },
    words = 3,
    calls = true,
    headline = true,
    small = "64x64x40/100",
    large = { desktop = "512x512x80/4", server = "1024x768x80/4", gpu = "1024x1024x80/10" },
    peers = "numba halide torch jax",
  },
  {
    name = "vadv",
    about = "COSMO vertical advection",
    fields = { result "x y z", input "x y z", input("x+1 y z", -0.05, 0.1), input "x y z", input "x y z" },
    words = 6,
    calls = true,
    headline = true,
    small = "72x60x40/50",
    large = { desktop = "400x400x80/2", server = "600x600x80/2", gpu = "1024x1024x80/4" },
    peers = "numba jax",
  },
  {
    name = "lbm",
    about = "periodic D2Q9 lattice Boltzmann",
    fields = { result("x y q=9", 0.1, 0.01) },
    words = 18,
    headline = true,
    small = "128x128/480",
    large = { desktop = "2000x2000/12", server = "3000x3000/12", gpu = "6000x6000/12" },
    peers = "numba pystencils torch jax",
    schedules = SHALLOW,
  },
  {
    name = "cg",
    about = "conjugate gradients for Poisson's equation",
    fields = { result "x y", input("x y", -0.5, 1) },
    words = 8,
    headline = true,
    small = "256x256/100",
    large = { desktop = "4096x4096/12", server = "6144x6144/12", gpu = "8192x8192/12" },
    peers = "numba torch jax",
  },
  {
    name = "miniweather",
    about = "miniWeather: six Runge-Kutta stages a step",
    fields = { { "x+4 y+4 q=4", -0.001, 0.002, result = true, margin = 2 } },
    words = 64,
    headline = true,
    small = "200x100/20",
    large = { desktop = "3200x1600/2", server = "4000x2000/2", gpu = "8000x4000/2" },
    peers = "fastmath numba torch jax",
  },
  {
    name = "pi",
    about = "pi by the midpoint rule",
    fields = {},
    words = 0,
    calls = true,
    small = "100000/100",
    large = { desktop = "200000000/1", server = "1000000000/1", gpu = "2000000000/1" },
    peers = "fastmath numba torch jax",
  },
  {
    name = "thomas",
    about = "a tridiagonal solve in every column",
    fields = { result "x y z", input("x y z", 0.1, 0.4) },
    words = 3,
    calls = true,
    orders = { "xyz", "zxy" },
    peers_follow_order = true,
    small = "72x60x40/20",
    large = { desktop = "500x500x80/1", server = "1000x750x80/1", gpu = "1024x1024x80/4" },
    peers = "",
  },
  {
    name = "physics",
    about = "mixing, saturation adjustment and rain in every column",
    fields = { result "x y z", result "x y z", result("x y z", 0, 0), result("x y z", 0, 0), result("x y", 0, 0) },
    words = 8,
    calls = true,
    orders = { "xyz", "zxy" },
    peers_follow_order = true,
    small = "56x40x60/2",
    large = { desktop = "400x300x60/1", server = "600x500x60/1", gpu = "1000x800x60/1" },
    peers = "",
  },
  {
    name = "nbody",
    about = "direct gravitational N-body forces",
    fields = { input "x q=4", result "x q=3" },
    words = 0,
    calls = true,
    pairwise = true,
    types = BOTH,
    small = "1024/10",
    large = { desktop = "12000/1", server = "32000/1", gpu = "135168/1" },
    peers = "fastmath",
  },
  {
    name = "histogram",
    about = "a histogram of 64 bins",
    fields = { input "x", result("q=64", 0, 0) },
    words = 1,
    calls = true,
    small = "100000/100",
    large = { desktop = "64000000/1", server = "128000000/1", gpu = "512000000/2" },
    peers = "",
  },
}
