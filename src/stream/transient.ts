import { memoize } from '../core/memoize.ts';

/**
 * Remembers `make(key)` until the garbage collector's next full pass. Readers that catch up together then share the
 * work of decoding, and the results never count against the memory that a stream may keep.
 */
export function transient<Key extends object, Value>(make: (key: Key) => Value): (key: Key) => Value {
  let weak = new WeakRef(memoize(make));
  return (key) => {
    let remembered = weak.deref();
    if (!remembered) {
      remembered = memoize(make);
      weak = new WeakRef(remembered);
    }
    return remembered(key);
  };
}
