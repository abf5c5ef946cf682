export function quantile(samples, fraction) {
  return samples.toSorted((a, b) => a - b)[Math.min(samples.length - 1, Math.floor(samples.length * fraction))];
}

/** A row of the table for a time in milliseconds. */
export function timing(measure, samples, target) {
  const [median, p99] = [0.5, 0.99].map((fraction) => quantile(samples, fraction));
  return { measure, median: `${median.toFixed(1)} ms`, p99: `${p99.toFixed(1)} ms`, samples: samples.length, target };
}
