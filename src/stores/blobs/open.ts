import { FreshetError } from '../../platform/errors.js';
import type { DatedBlobStore } from '../blob-store.js';
import { folderOf, isPostgres, schemeOf } from '../location.js';
import { DirectoryBlobStore } from './directory.js';
import { PostgresBlobStore } from './postgres.js';
import { S3BlobStore } from './s3.js';
import { locateBucket } from './s3-settings.js';

/** Takes a folder's path, or a `file:`, `s3:` or `postgres:` URL. Nothing is touched until first use. */
export function openBlobStore(url: string): DatedBlobStore {
  const folder = folderOf(url);
  if (folder !== undefined) return new DirectoryBlobStore(folder);
  if (schemeOf(url) === 's3') return new S3BlobStore(locateBucket(url));
  if (isPostgres(url)) return new PostgresBlobStore(url);
  throw new FreshetError(`a blob store is a folder, or a file:, s3: or postgres: URL, not ${schemeOf(url)}:`);
}
