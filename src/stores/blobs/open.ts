import { FreshetError } from '../../platform/errors.js';
import type { DatedBlobStore } from '../blob-store.js';
import { folderOf, schemeOf } from '../location.js';
import { DirectoryBlobStore } from './directory.js';
import { S3BlobStore } from './s3.js';
import { locateBucket } from './s3-settings.js';

/** Takes a folder's path, a `file:` URL or `s3://BUCKET/PREFIX`. Nothing is touched until first use. */
export function openBlobStore(url: string): DatedBlobStore {
  const folder = folderOf(url);
  if (folder !== undefined) return new DirectoryBlobStore(folder);
  if (schemeOf(url) === 's3') return new S3BlobStore(locateBucket(url));
  throw new FreshetError(`a blob store is a folder, a file: URL or an s3: URL, not ${schemeOf(url)}:`);
}
