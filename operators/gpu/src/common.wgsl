alias Complex = vec2<f32>;

const ZERO = Complex(0.0, 0.0);
const ONE = Complex(1.0, 0.0);

// Returns a thread's index, in a dispatch that is folded into rows.
fn item(id: vec3<u32>) -> u32 {
    return id.x + id.y * (GROUPS_IN_ROW * GROUP);
}

// Tells whether a value is a normal float. It tests the bits, since a compiler may assume that
// there is no NaN.
fn is_normal(value: f32) -> bool {
    return extractBits(bitcast<u32>(value), 23u, 8u) - 1u < 254u;
}

fn conj(z: Complex) -> Complex {
    return Complex(z.x, -z.y);
}

// Returns sum + a b.
fn add_product(sum: Complex, a: Complex, b: Complex) -> Complex {
    return Complex(fma(-a.y, b.y, fma(a.x, b.x, sum.x)), fma(a.y, b.x, fma(a.x, b.y, sum.y)));
}

fn product(a: Complex, b: Complex) -> Complex {
    return Complex(fma(-a.y, b.y, a.x * b.x), fma(a.y, b.x, a.x * b.y));
}

// Scales to modulus 1. Zero and values that are not finite become 1.
fn unit(z: Complex) -> Complex {
    let power = dot(z, z);
    return select(ONE, z * inverseSqrt(power), is_normal(power));
}

