/** An immutable blob of data chunks, one after another. */
export interface Pack {
  key: string;
  size: number;
}

/** All that one holder refers to. A holder is one life of one sandbox, template or volume. */
export interface Holding {
  holder: string;
  tenant?: string;
  /** Higher in each later one, so that one which arrives late changes nothing. */
  serial: number;
  packs: Pack[];
  /** A new pack that the holder is about to write. */
  writing?: Pack;
}

export interface HeldPacks {
  /** The keys that it named and does not hold, since those packs are condemned or gone. */
  refused: string[];
  /** The keys that others hold too. */
  shared: string[];
  /** The size of the packs that it has held for longer than anyone. So each pack is on one bill, and never on another tenant's. */
  billedBytes: number;
}

/** Who holds which pack. Each call may be repeated. */
export interface HoldersPeer {
  /** How the keys of a tenant's packs begin in this deployment, or of the operator's. */
  prefix(tenant?: string): Promise<string>;
  declare(holding: Holding): Promise<HeldPacks>;
  /** Final: the holder can never hold anything again. */
  release(holder: string): Promise<void>;
}

/** The data chunks of a copy that are in packs, each as its hash, its pack's index, its offset there and its size. */
export interface Packed {
  packs: Pack[];
  chunks: [hash: string, pack: number, offset: number, size: number][];
}
