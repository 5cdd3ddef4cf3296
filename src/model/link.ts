// What a link's bandwidth means for the traffic on it. `mbps` is infinite where there is no limit.

export const bytesPerMs = (mbps: number): number => mbps * 125;

/** How long a message occupies a link. The link's delay comes on top. */
export const transferMs = (bytes: number, mbps: number): number => bytes / bytesPerMs(mbps);

/** The share of one direction of a link that traffic asks for. Above 1, it falls behind. */
export const linkUtilisation = (bytesPerSecond: number, mbps: number): number =>
  transferMs(bytesPerSecond, mbps) / 1_000;
