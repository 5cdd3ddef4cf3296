/** What a process has learnt of the path to one peer, from the frames that it sends there. */
export interface LinkEstimate {
  /** The bandwidth, if the traffic has shown one. It is absent for a path that is too fast, or too quiet, to tell. */
  mbps?: number;
  /** One way and without queueing, once a round trip has been timed. */
  delayMs?: number;
  /** The traffic of the last few seconds. */
  sentMbps: number;
  /** The path, and not the receiver, holds the sender back. */
  saturated: boolean;
}
