// All that the reader has chosen is in the address, by name, so a link, Back and a reload all bring it back.
// The table has the keys filter, allocator, why, sort, order and rows; a function has those below as well.

const NO_FUNCTION = { function: null, file: null, left: null, right: null, cause: null };
const chosen = (key) => new URLSearchParams(location.hash.slice(1)).get(key);

function addressWith(changes) {
  const keys = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes))
    value === null ? keys.delete(key) : keys.set(key, value);
  return `#${keys}`;
}

const choose = (changes) => history.replaceState(null, "", addressWith(changes));
const addressOf = (entry, left = null) =>
  addressWith({ ...NO_FUNCTION, function: entry.symbol, file: entry.file, left });

// A report that is made again may spell a file's folder in another way.
function findFunction(symbol, file) {
  const namesakes = functions.filter((entry) => entry.symbol === symbol);
  const alike = namesakes.filter(
    (entry) => file === null || withoutFolders(entry.file) === withoutFolders(file),
  );
  return namesakes.find((entry) => entry.file === file) ?? (alike.length === 1 ? alike[0] : null);
}
