// Numbers as people read them.

/**
 * Gives the factor and the unit to show values in. Ground moves by millimetres, and heights stay in metres.
 * @param {string | null} units @param {number[]} [range] The usual values, if they are not known to be motion.
 * @returns {[number, string]}
 */
export function shownIn(units, range = []) {
  const isMotion = units?.startsWith("m/yr") || (units === "m" && range.every((end) => Math.abs(end) <= 1));
  return isMotion ? [1000, `m${units}`] : [1, units ?? ""];
}

/** @param {number} value */
export const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

/** @param {number} metres */
export const length = (metres) => (metres < 1000 ? `${rounded(metres)} m` : `${rounded(metres / 1000)} km`);
