/// Union-find in which a set's root is its least member.
pub(crate) struct DisjointSets {
    /// Each member's parent, which is less than the member unless that is a root.
    pub parents: Vec<u32>,
}

impl DisjointSets {
    pub fn new(count: usize) -> Self {
        Self { parents: (0..count as u32).collect() }
    }

    #[inline]
    pub fn root(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let grandparent = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    /// Returns the members of each set, in ascending order, with the sets ordered by their least member.
    pub fn groups(mut self) -> Vec<Vec<usize>> {
        let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
        for member in 0..self.parents.len() {
            groups.entry(self.root(member as u32)).or_default().push(member);
        }
        groups.into_values().collect()
    }

    #[inline]
    pub fn join(&mut self, one: u32, other: u32) {
        let (one, other) = (self.root(one), self.root(other));
        self.parents[one.max(other) as usize] = one.min(other);
    }
}
