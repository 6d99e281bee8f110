package v1alpha1

// IgnoreOp is the Operation that takes a whole object out of the comparison.
const IgnoreOp = "ignore"

// DiffOptions say which differences from the live objects are not drift.
type DiffOptions struct {
	// ComparePatches each pick objects, and hide parts of them from the comparison.
	// +optional
	ComparePatches []ComparePatch `json:"comparePatches,omitempty"`
}

// ComparePatch picks objects, and hides parts of them from the comparison with what is live.
type ComparePatch struct {
	// APIVersion is the objects' apiVersion.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is the objects' kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Name is an object's name, or a Go regular expression for names. If absent, any name fits.
	// +optional
	Name string `json:"name,omitempty"`

	// Namespace is the objects' namespace. If absent, any fits.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// JSONPointers are the fields to hide, such as /spec/replicas.
	// +optional
	JSONPointers []string `json:"jsonPointers,omitempty"`

	// Operations are applied to both sides before they are compared.
	// +optional
	Operations []Operation `json:"operations,omitempty"`
}

// Operation is one step of a ComparePatch.
type Operation struct {
	// Op is remove to hide a field, ignore to hide the whole object, or one of JSON Patch's add, replace and test.
	// +optional
	// +kubebuilder:validation:Enum=add;ignore;remove;replace;test
	Op string `json:"op,omitempty"`

	// Path is the field, such as /spec/replicas. Every op but ignore needs it.
	// +optional
	Path string `json:"path,omitempty"`

	// Value is the text that add, replace and test use.
	// +optional
	Value string `json:"value,omitempty"`
}

// IgnoreOptions say what the readiness check overlooks.
type IgnoreOptions struct {
	// Conditions each list fields, such as type and status. An object's condition that has all of them is overlooked.
	// +optional
	Conditions []map[string]string `json:"conditions,omitempty"`
}

// CorrectDrift says whether changes made on the cluster are undone.
type CorrectDrift struct {
	// Enabled undoes them. Otherwise they only show as Modified.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// Force replaces a changed object as a whole, which also removes the fields that were added to it.
	// +optional
	Force bool `json:"force,omitempty"`

	// KeepFailHistory keeps failed rollbacks in a Helm release's history. It has no effect, since no release is stored.
	// +optional
	KeepFailHistory bool `json:"keepFailHistory,omitempty"`
}
