// How a remote node learns, as it starts, whose code ended its previous process.
import { closeSync, constants, ftruncateSync, openSync, rmSync } from 'node:fs';
import type { SharedCrash } from '../../protocol/membership.js';
import type { JobTracker } from './job-tracker.js';
import { readMarker, writeMarkers } from './marker.js';

export interface CrashRecord {
  /** Present if the previous process had several jobs, and did not stop in order. */
  lastCrash: SharedCrash | undefined;
  /** Call this when the node has stopped in order. */
  close(): void;
}

export function openCrashRecord(path: string, tracker: JobTracker): CrashRecord {
  const fd = openSync(path, constants.O_RDWR | constants.O_CREAT);
  const marker = readMarker(fd);
  ftruncateSync(fd);
  const stopWriting = writeMarkers(fd, tracker);
  // The jobs come back one by one, and the culprit may crash again before the others have.
  if (marker) tracker.start();
  return {
    lastCrash: marker && { job: marker.job, error: marker.error },
    close() {
      stopWriting();
      closeSync(fd);
      rmSync(path, { force: true });
    },
  };
}
