package envelope

import "encoding/binary"

// AppendMetadata packs metadata for a store that cannot take it as it is: keys and
// values in turn, each after its length as a varint, since a value may be any bytes.
func AppendMetadata(data []byte, metadata map[string]string) []byte {
	for key, value := range metadata {
		data = appendText(appendText(data, key), value)
	}
	return data
}

// ReadMetadata unpacks metadata. What is damaged is cut short.
func ReadMetadata(data []byte) map[string]string {
	metadata := map[string]string{}
	for {
		key, rest, _ := cutText(data)
		value, rest, ok := cutText(rest)
		if !ok {
			return metadata
		}
		metadata[key], data = value, rest
	}
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

func cutText(data []byte) (text string, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return "", nil, false
	}
	return string(data[n : n+int(length)]), data[n+int(length):], true
}
