package gotemplate

import (
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Encoded is an Item that can go to another process as JSON.
type Encoded struct {
	Texts []string
	Data  Value
}

// Value is data with the types that plain JSON would lose. They matter: indexing a
// map[string]string by a missing key gives "", and a map[string]any "<no value>".
type Value struct {
	Map     map[string]Value  `json:"m,omitzero"`
	List    []Value           `json:"l,omitzero"`
	Labels  map[string]string `json:"ms,omitzero"`
	Strings []string          `json:"ls,omitzero"`
	Other   json.RawMessage   `json:"v,omitzero"`
}

// Encode returns the item as the JSON of an Encoded. Equal items give equal bytes.
func (i Item) Encode() ([]byte, error) {
	data, err := encode(i.Data)
	if err != nil {
		return nil, err
	}
	return json.Marshal(Encoded{Texts: i.Texts, Data: data})
}

func encode(data any) (v Value, err error) {
	switch data := data.(type) {
	case map[string]any:
		v.Map = make(map[string]Value, len(data))
		for key, field := range data {
			if v.Map[key], err = encode(field); err != nil {
				return v, err
			}
		}
	case []any:
		v.List = make([]Value, len(data))
		for i, item := range data {
			if v.List[i], err = encode(item); err != nil {
				return v, err
			}
		}
	case map[string]string:
		if v.Labels = data; data == nil {
			v.Labels = map[string]string{}
		}
	case []string:
		v.Strings = append([]string{}, data...)
	default:
		v.Other, err = json.Marshal(data)
	}
	return v, err
}

func (v Value) decode() (data any, err error) {
	switch {
	case v.Map != nil:
		fields := make(map[string]any, len(v.Map))
		for key, field := range v.Map {
			if fields[key], err = field.decode(); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case v.List != nil:
		items := make([]any, len(v.List))
		for i, item := range v.List {
			if items[i], err = item.decode(); err != nil {
				return nil, err
			}
		}
		return items, nil
	case v.Labels != nil:
		return v.Labels, nil
	case v.Strings != nil:
		return v.Strings, nil
	}
	err = utiljson.Unmarshal(v.Other, &data)
	return data, err
}
