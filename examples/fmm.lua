-- The potentials and forces of point charges in a cube, by the fast multipole method on a uniform octree: time
-- linear in the number of charges. A sample is checked against the direct sum.
-- usage: fmm.lua [CHARGES] [ORDER] [LEVELS]
local weft = require "weft"

local function argument(at, default, least)
  local value = math.tointeger(tonumber(arg[at] or default))
  return assert(value and value >= least and value, "usage: fmm.lua [CHARGES] [ORDER] [LEVELS]")
end
local count, order = argument(1, 100000, 2), argument(2, 13, 1)
local levels = argument(3, math.max(2, math.floor(math.log(count / 100, 8))), 2) -- 100 to 800 charges a leaf

local n, s, x, y, z, l, m = weft.dims("n", "s", "x", "y", "z", "l", "m")
local X, Y, Z, Q = 1, 2, 3, 4 -- a particle: its position in [0, 1)^3 and its charge
local PHI = 4                 -- a result: the force in X, Y and Z, then the potential
local RE, IM = 1, 2

------------------------------------------------------------------------------------------ harmonics
-- 1 / |r - a| is the sum over |m| <= l of conj(R[l][m](a)) I[l][m](r): the regular and irregular solid harmonics.
local function times(ar, ai, br, bi) return ar * br - ai * bi, ar * bi + ai * br end
local function get(H, d, o) return H[d][o][RE], H[d][o][IM] end
local function conjugate(re, im) return re, -im end

-- Every series here has H[l][-m] = (-1)^m conj(H[l][m]), so only m >= 0 is computed.
local function set(H, d, o, re, im)
  local sign = 1 - 2 * (o % 2)
  H[d][-o][RE], H[d][-o][IM] = sign * re, -sign * im
  H[d][o][RE], H[d][o][IM] = re, im
end

-- Calls visit(l, m, re, im) for 0 <= m <= l <= top. Both kinds follow a recurrence along m = l and another along l.
local function harmonics(kind, top, px, py, pz, visit)
  local r2 = px * px + py * py + pz * pz
  local first_re, first_im = kind == "regular" and 1 or 1 / math.sqrt(r2), 0
  for o = 0, top do
    local re, im, last_re, last_im = first_re, first_im, 0, 0
    for d = o, top do
      visit(d, o, re, im)
      local a, b = (2 * d + 1) / r2, (d * d - o * o) / r2
      if kind == "regular" then a, b = (2 * d + 1) / ((d + 1) ^ 2 - o * o), r2 / ((d + 1) ^ 2 - o * o) end
      re, im, last_re, last_im = a * pz * re - b * last_re, a * pz * im - b * last_im, re, im
    end
    local scale = kind == "regular" and -1 / (2 * o + 2) or -(2 * o + 1) / r2
    first_re, first_im = times(first_re, first_im, scale * px, scale * py)
  end
end

-- A table of harmonics for the offsets (a, b, c) * size, with a, b and c in a range.
local function tabulate(kind, top, offsets, shift, size)
  local H = weft.temp(offsets, offsets, offsets, weft.range(0, top), weft.range(-top, top), 2)
  for a, b, c in weft.each(offsets, offsets, offsets) do
    harmonics(kind, top, (a + shift) * size, (b + shift) * size, (c + shift) * size, function(d, o, re, im)
      set(H[a][b][c], d, o, re, im)
    end)
  end
  return H
end

------------------------------------------------------------------------------------------ the tree
-- Boxes count from 0. Each holds a series: of moments, which serve far from it, or a local one, which serves inside.
-- Three layers of empty boxes surround each level.
local DEGREES, ORDERS = l:from(0), m:from(-order)
local function level_of(a, b, c)
  return { a:from(0):halo(3), b:from(0):halo(3), c:from(0):halo(3), DEGREES, ORDERS, 2 }
end
local LEVEL, PARENTS = level_of(x, y, z), level_of(weft.dims("px", "py", "pz"))
local PARTICLES, STARTS = { n, 4 }, { s:from(0) }

local function each_term(level)
  return weft.each(level[1]:inner(3), level[2]:inner(3), level[3]:inner(3), DEGREES, DEGREES)
end

local function leaf_of(particle)
  local side = 1 << levels
  return math.floor(particle[X] * side), math.floor(particle[Y] * side), math.floor(particle[Z] * side)
end

local function leaf_number(i, j, k) return i + (j << levels) + (k << 2 * levels) end

-- From the centre of a particle's leaf to the particle.
local function offset(particle)
  local i, j, k = leaf_of(particle)
  local size = 1 / (1 << levels)
  return particle[X] - (i + 0.5) * size, particle[Y] - (j + 0.5) * size, particle[Z] - (k + 0.5) * size
end

-- A counting sort. Leaf b then holds the particles from first[b] to first[b + 1] - 1.
local sort = weft.kernel "sort" {
  sorted = PARTICLES, first = STARTS, particles = PARTICLES,
  function(sorted, first, particles)
    local rank, total = weft.temp(n, { type = "i32" }), 1
    for b in weft.each(s:from(0)) do first[b] = 0 end
    for p in weft.each(n) do rank[p] = weft.atomic_add(first, leaf_number(leaf_of(particles[p])), 1) end
    for b = 0, #s - 1 do first[b], total = total, total + first[b] end
    for p in weft.each(n) do
      local place = first[leaf_number(leaf_of(particles[p]))] + rank[p]
      for c = X, Q do sorted[place][c] = particles[p][c] end
    end
  end,
}

local particles_to_moments = weft.kernel "particles_to_moments" {
  M = LEVEL, particles = PARTICLES, first = STARTS,
  function(M, particles, first)
    for i, j, k in weft.each(x:from(0), y:from(0), z:from(0)) do
      local sum, leaf = weft.temp(DEGREES, DEGREES, 2), leaf_number(i, j, k)
      for p = first[leaf], first[leaf + 1] - 1 do
        local charge, px, py, pz = particles[p][Q], offset(particles[p])
        harmonics("regular", order, px, py, pz, function(d, o, re, im)
          sum[d][o][RE], sum[d][o][IM] = sum[d][o][RE] + charge * re, sum[d][o][IM] - charge * im
        end)
      end
      for d = 0, order do
        for o = 0, d do set(M[i][j][k], d, o, get(sum, d, o)) end
      end
    end
  end,
}

local moments_to_parents = weft.kernel "moments_to_parents" {
  parents = PARENTS, M = LEVEL,
  function(parents, M)
    local R = tabulate("regular", order, weft.range(0, 1), -0.5, 1 / #x)
    for i, j, k, d, o in each_term(PARENTS) do
      local re, im = 0, 0
      for child = 0, 7 do
        local a, b, c = child & 1, child >> 1 & 1, child >> 2
        for e = 0, d do
          for p = math.max(-e, o - (d - e)), math.min(e, o + (d - e)) do
            local rr, ri = conjugate(get(R[a][b][c], e, p))
            local tr, ti = times(rr, ri, get(M[2 * i + a][2 * j + b][2 * k + c], d - e, o - p))
            re, im = re + tr, im + ti
          end
        end
      end
      set(parents[i][j][k], d, o, re, im)
    end
  end,
}

-- Sums term(l, m) times H[l + d][m + o], for l up to top.
local function contract(term, top, H, d, o)
  local re, im = 0, 0
  for e = 0, top do
    for p = -e, e do
      local ar, ai = term(e, p)
      local tr, ti = times(ar, ai, get(H, e + d, p + o))
      re, im = re + tr, im + ti
    end
  end
  return re, im
end

-- A box takes its parent's local series, and the moments of the boxes that are far from it but were near its parent.
local form_locals = weft.kernel "form_locals" {
  L = LEVEL, parents = PARENTS, M = LEVEL,
  function(L, parents, M)
    local R = tabulate("regular", order, weft.range(0, 1), -0.5, -1 / #x)
    local I = tabulate("irregular", 2 * order, weft.range(-3, 3), 0, -1 / #x)
    local function parents_touch(i, a) return math.abs((i + a) // 2 - i // 2) <= 1 end
    for i, j, k, d, o in each_term(LEVEL) do
      if o <= d then
        local function shift(e, p) return conjugate(get(R[i % 2][j % 2][k % 2], e, p)) end
        local re, im = contract(shift, order - d, parents[i // 2][j // 2][k // 2], d, o)
        for at = 0, 7 * 7 * 7 - 1 do
          local a, b, c = at % 7 - 3, at // 7 % 7 - 3, at // 49 - 3
          local far = math.max(math.abs(a), math.abs(b), math.abs(c)) > 1
          if far and parents_touch(i, a) and parents_touch(j, b) and parents_touch(k, c) then
            local function moment(e, p) return get(M[i + a][j + b][k + c], e, p) end
            local tr, ti = contract(moment, order, I[a][b][c], d, o)
            re, im = re + tr, im + ti
          end
        end
        set(L[i][j][k], d, o, re, im)
      end
    end
  end,
}

------------------------------------------------------------------------------------------ the particles
-- Adds the field and potential that a range of particles make at particle p.
local function add_direct(sum, particles, p, range)
  local here = particles[p]
  for o in weft.each(range) do
    local other = particles[o]
    local dx, dy, dz = here[X] - other[X], here[Y] - other[Y], here[Z] - other[Z]
    local inverse = o == p and 0 or weft.math.rsqrt(dx * dx + dy * dy + dz * dz)
    local potential = other[Q] * inverse
    local pull = potential * inverse * inverse
    sum[X], sum[Y], sum[Z], sum[PHI] = sum[X] + pull * dx, sum[Y] + pull * dy, sum[Z] + pull * dz, sum[PHI] + potential
  end
end

local function store(result, charge, sum)
  result[X], result[Y], result[Z], result[PHI] = charge * sum[X], charge * sum[Y], charge * sum[Z], sum[PHI]
end

-- The local series, moved to the particle, has the potential at degree 0 and the field at degree 1.
local function far_field(series, px, py, pz)
  local sum = { 0, 0, 0, 0 }
  harmonics("regular", order, -px, -py, -pz, function(d, o, re, im)
    local weight = o == 0 and 1 or 2 -- for -m as well
    sum[PHI] = sum[PHI] + weight * times(re, -im, get(series, d, o))
    if d == order then return end
    sum[Z] = sum[Z] + weight * times(re, -im, get(series, d + 1, o))
    local up_re, up_im = times(re, -im, get(series, d + 1, o + 1))
    local down_re, down_im = times(re, -im, get(series, d + 1, o - 1))
    sum[X], sum[Y] = sum[X] - weight * (up_re - down_re) / 2, sum[Y] - weight * (up_im + down_im) / 2
  end)
  return sum
end

local evaluate = weft.kernel "evaluate" {
  results = PARTICLES, particles = PARTICLES, first = STARTS, L = LEVEL,
  function(results, particles, first, L)
    for p in weft.each(n) do
      local i, j, k = leaf_of(particles[p])
      local sum, last = far_field(L[i][j][k], offset(particles[p])), #x - 1
      for c = math.max(k - 1, 0), math.min(k + 1, last) do
        for b = math.max(j - 1, 0), math.min(j + 1, last) do -- three leaves in a row are one range
          local west, east = leaf_number(math.max(i - 1, 0), b, c), leaf_number(math.min(i + 1, last), b, c)
          add_direct(sum, particles, p, weft.range(first[west], first[east + 1] - 1))
        end
      end
      store(results[p], particles[p][Q], sum)
    end
  end,
}

-- The relative errors of the forces and of the potentials, over every stride-th particle.
local compare_with_direct = weft.kernel "compare_with_direct" {
  results = PARTICLES, particles = PARTICLES,
  function(results, particles, stride)
    local errors, sizes = { 0, 0 }, { 0, 0 }
    for p in weft.each(weft.range(1, #n, stride)) do
      local sum, exact = { 0, 0, 0, 0 }, {}
      add_direct(sum, particles, p, n)
      store(exact, particles[p][Q], sum)
      for c, kind in ipairs { 1, 1, 1, 2 } do
        errors[kind], sizes[kind] = errors[kind] + (results[p][c] - exact[c]) ^ 2, sizes[kind] + exact[c] ^ 2
      end
    end
    return math.sqrt(errors[1] / sizes[1]), math.sqrt(errors[2] / sizes[2])
  end,
}

------------------------------------------------------------------------------------------ the run
local scatter = weft.kernel "scatter" {
  particles = PARTICLES,
  function(particles)
    for p in weft.each(n) do
      for c = X, Z do
        local hash = (4 * p + c) * 0x9e3779b97f4a7c15
        hash = (hash ~ hash >> 31) * 0xbf58476d1ce4e5b9
        particles[p][c] = (hash >> 11) / 2 ^ 53
      end
      particles[p][Q] = 1 - 2 * (p % 2)
    end
  end,
}

local grid = weft.grid { n = count, s = (1 << 3 * levels) + 1 }
local particles, sorted, results = grid:field(n, 4), grid:field(n, 4), grid:field(n, 4)
local first, moments, locals = grid:field(s:from(0), { type = "i32" }), {}, {}
for level = 1, levels do
  local boxes = weft.grid { x = 1 << level, y = 1 << level, z = 1 << level, l = order + 1, m = 2 * order + 1 }
  moments[level], locals[level] = boxes:field(table.unpack(LEVEL)), boxes:field(table.unpack(LEVEL))
end

local function solve()
  sort(sorted, first, particles)
  particles_to_moments(moments[levels], sorted, first)
  for level = levels, 3, -1 do moments_to_parents(moments[level - 1], moments[level]) end
  for level = 2, levels do form_locals(locals[level], locals[level - 1], moments[level]) end
  evaluate(results, sorted, first, locals[levels])
end

local function timed(work, ...)
  local before = weft.clock()
  local answers = { work(...) }
  return weft.clock() - before, table.unpack(answers)
end

scatter(particles)
solve() -- the first calls compile
compare_with_direct(results, sorted, count)
local samples = (sorted.device == "cpu" or sorted.device == "reference") and 1000 or 100000 -- to keep a GPU busy
local seconds, stride = timed(solve), (count - 1) // samples + 1
local sample_seconds, force_error, potential_error = timed(compare_with_direct, results, sorted, stride)

-- Errors about halve with each order. They are largest among few charges, so only the default run is held to 1e-6.
local tolerance = #arg == 0 and 1e-6 or 0.1 * 0.6 ^ order + 1e-13
assert(force_error < tolerance and potential_error < tolerance, "the multipole sums differ from the direct ones")
print(("fmm: %d charges, order %d, %d levels in %.5f s (the direct sum would take %.5f s), errors %.1e in force and "
  .. "%.1e in potential"):format(count, order, levels, seconds, sample_seconds * stride, force_error, potential_error))
