/**
 * Remembers `make(key)` until the garbage collector's next full pass. Readers that catch up together then share the
 * work of decoding, and the results never count against the memory that a stream may keep.
 */
export function transient<Key extends object, Value>(make: (key: Key) => Value): (key: Key) => Value {
  let weak = new WeakRef(new WeakMap<Key, Value>());
  return (key) => {
    let values = weak.deref();
    if (!values) {
      values = new WeakMap();
      weak = new WeakRef(values);
    }
    let value = values.get(key);
    if (value === undefined) {
      value = make(key);
      values.set(key, value);
    }
    return value;
  };
}
